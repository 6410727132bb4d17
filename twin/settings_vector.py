"""A fixed list of (cell, setting) pairs, read and written as one vector."""

from collections.abc import Callable, Sequence

import numpy as np

from celltwin.common.arrays import Array
from celltwin.common.errors import InputError
from celltwin.twin.kernels import state
from celltwin.twin.radio_map import BEAM_SETTINGS
from celltwin.twin.resolved import ResolvedScenario
from celltwin.twin.settings import PER_CARRIER

_WORDS = state.CELL.itemsize // 8
_WORD = {name: field[1] // 8 for name, field in (state.CELL.fields or {}).items()}
_REACH = dict.fromkeys(
    (*BEAM_SETTINGS, "cell_offset_db", "reselection_priority", "secondary_threshold_dbm"), state.ALL_UES
)
_REACH["iot_rate"] = _REACH["sleep"] = state.UNCHANGED


class SettingsVector:
    """The order is setting by setting, and within each, cell by cell."""

    def __init__(
        self,
        resolved: ResolvedScenario,
        table: Array,
        apply: Callable[[], None],
        cells: Array,
        settings: Sequence[str],
    ) -> None:
        self._apply, self._resolved, self.cells, self.settings = apply, resolved, cells, list(settings)
        self._floats, self._integers, self._changed = table.view("f8"), table.view("i8"), table["changed"]
        targets = resolved.flat_names(PER_CARRIER)
        words = [
            _WORD[name.partition(".")[0]] + (targets.index(name) if name in targets else 0)
            for name in settings
        ]
        self._word = (np.array(words, int)[:, None] + _WORDS * cells).ravel()
        self._cell = np.tile(cells, len(settings))
        self._reach = np.array([_REACH.get(name, state.OWN_UES) for name in settings], np.uint8).repeat(
            len(cells)
        )
        self.low, self.high, self.whole = (
            np.repeat(
                np.array([getattr(resolved.settings[name], trait) for name in settings], kind), len(cells)
            )
            for trait, kind in (("low", float), ("high", float), ("whole", bool))
        )
        self._any_whole = bool(self.whole.any())

    def read(self) -> Array:
        if self._any_whole:
            return np.where(self.whole, self._integers[self._word], self._floats[self._word])
        return self._floats[self._word]

    def check(self, values: Array) -> None:
        """Refuses, rather than clips, a value that is out of range."""
        valid = (values >= self.low) & (values <= self.high)
        if self._any_whole:
            valid &= ~self.whole | (values == np.rint(values))
        if np.count_nonzero(valid) < len(valid):
            index = int(valid.argmin())
            name = self.settings[index // len(self.cells)]
            setting, cell = (
                self._resolved.settings[name],
                self._resolved.layout.cell_names[self._cell[index]],
            )
            kind = "a whole number" if setting.whole else "a number"
            raise InputError(
                f"{name} of {cell} must be {kind} from {setting.range_text}, not {values[index]:g}."
            )

    def write(self, values: Array) -> None:
        """A value that is already in force disturbs nothing."""
        new = (values != self.read()).nonzero()[0]
        if not new.size:
            return
        self.check(values)
        self._floats[self._word[new]] = values[new]
        if self._any_whole:
            whole = new[self.whole[new]]
            self._integers[self._word[whole]] = values[whole]
        np.maximum.at(self._changed, self._cell[new], self._reach[new])
        self._apply()
