"""What a search may change: which settings of which cells, to values that can be signalled."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from celltwin.bridge.local import open_local
from celltwin.bridge.task import LOAD_BALANCING, Codec, Task
from celltwin.common.arrays import Array
from celltwin.common.errors import InputError, some
from celltwin.lab.tuning.loops import CAUSES, Loops
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.settings import Setting

_MOST_VALUES = 500
_ENUMERATED = {  # TS 36.331, 6.3.5 and 6.3.4. NR's are the same.
    "time_to_trigger_ms": (0, 40, 64, 80, 100, 128, 160, 256, 320, 480, 512, 640, 1024, 1280, 2560, 5120),
    "cell_offset_db": (*range(-24, -5, 2), *range(-5, 6), *range(6, 25, 2)),
}
# Nothing says that an amplifier has power to spare, or that an antenna tilts much further.
_USUAL_RANGES = {"tilt_deg": "now-6:now+6", "tx_power_dbm": "now-6:now"} | {
    name: f"{low}:{high}" for name, (low, high) in LOAD_BALANCING.settings.items()
}


def signalled_values(name: str, setting: Setting) -> Array:
    """All that can be signalled, in rising order. Where 3GPP gives no step, a share goes by per cent."""
    if name in _ENUMERATED:
        return np.array(_ENUMERATED[name], float)
    step = setting.step or (0.01 if setting.high <= 1 else 1)
    return (setting.low + step * np.arange(round((setting.high - setting.low) / step) + 1)).round(6)


def _family(name: str) -> str:
    return name.partition(".")[0]


def _choices(name: str, setting: Setting, text: str, old: float) -> Array:
    """Within the range that `text` gives. The present value takes the place of the nearest."""
    ends, allowed = [], signalled_values(name, setting)
    try:
        for end in (text or f"{setting.low}:{setting.high}").lower().split(":"):
            if near := re.fullmatch(r"\s*now\s*([-+].+)?", end):
                ends.append(float(np.clip(old + float(near[1] or 0), setting.low, setting.high)))
            else:
                ends.append(float(end))
        low, high = ends
    except ValueError:
        raise InputError(
            f"--setting {name}={text}: write NAME, or NAME=LOW:HIGH, as in 2:8 or now-3:now+3."
        ) from None
    if not setting.low <= low <= high <= setting.high:
        raise InputError(f"--setting {name}={text}: give LOW and then HIGH, from {setting.range_text}.")
    choices = allowed[(allowed >= low - 1e-9) & (allowed <= high + 1e-9)]
    if low <= old <= high:
        return np.union1d(choices[choices != allowed[abs(allowed - old).argmin()]], [old])
    if not choices.size:
        nearest = allowed[abs(allowed - low).argmin()]
        raise InputError(
            f"--setting {name}={text}: no such value can be signalled. The nearest is {nearest:g}."
        )
    return choices


class Space:
    """A candidate is an array with a value for each of `keys`. A point has -1 to 1 in place of each."""

    def __init__(self, scenario: Scenario, role: str, entries: Sequence[str]) -> None:
        resolved = self._resolved = resolve_scenario(scenario)
        usual = list(LOAD_BALANCING.settings) if len(resolved.layout.bands) > 1 else ["cell_offset_db=-9:9"]
        texts: dict[str, str] = {}
        for name, _, text in (entry.partition("=") for entry in entries or usual):
            for flat in resolved.find_settings([name], "--setting"):
                if flat in texts:
                    raise InputError(f"--setting {name} is given twice. Keep one.")
                texts[flat] = text or _USUAL_RANGES.get(_family(flat), "")
        wide = {flat: (resolved.settings[flat].low, resolved.settings[flat].high) for flat in texts}
        first = open_local(scenario, role=role, counters=[], settings=list(texts)).observe()
        # Cell by cell within a family, as a policy's actions are.
        families = {_family(flat): wide[flat] for flat in texts}
        whole = all(set(resolved.flat_names(name)) <= set(texts) for name in families)
        self.keys = Codec(Task((), families if whole else wide), first.network).action_names
        """Each cell and setting."""
        if len(self.keys) > _MOST_VALUES:
            raise InputError(
                f"That is {len(self.keys)} values, over the limit of {_MOST_VALUES}. Tune fewer cells."
            )
        column = {name: c for c, name in enumerate(first.network.cell_names)}
        self.old = np.array([first.settings[name][column[cell]] for cell, name in self.keys])
        self._choices = [
            _choices(name, resolved.settings[name], texts[name], old)
            for (_, name), old in zip(self.keys, self.old, strict=True)
        ]
        self._last = np.array([len(choices) - 1 for choices in self._choices])
        number = {name: c for c, name in enumerate(resolved.layout.cell_names)}
        self._cells = np.array([number[cell] for cell, _ in self.keys])
        named = [_family(name) for _, name in self.keys]
        self._causes = {kind: np.isin(named, names) for kind, names in CAUSES.items()}
        self._loops = Loops(resolved) if np.any(list(self._causes.values())) else None
        self._old_loops = self._loops.of(self._values(self.old)) if self._loops else set()

    def point_of(self, candidate: Array) -> Array:
        nearest = [abs(own - value).argmin() for own, value in zip(self._choices, candidate, strict=True)]
        return 2 * np.array(nearest) / np.maximum(self._last, 1) - 1

    def start(self) -> Array:
        """The present values. Thresholds start in mid-range, since at their usual values they are idle."""
        thresholds = [_family(name) in LOAD_BALANCING.settings for _, name in self.keys]
        return np.where(thresholds, 0.0, self.point_of(self.old))

    def at(self, point: Array) -> Array:
        picks = np.rint((np.clip(point, -1, 1) + 1) / 2 * self._last).astype(int)
        return np.array([own[pick] for own, pick in zip(self._choices, picks, strict=True)])

    def without_loops(self, point: Array) -> Array:
        """The candidate there, with cells drawn towards their present values until no new loop is left."""
        share, present = np.ones(len(point)), self.point_of(self.old)
        candidate, sectors = self.at(point), self._resolved.layout.sector[self._cells]
        while (looping := self.looping(candidate)).any():
            # Closing one way is enough, so in each sector only the least changed cell gives way.
            moved = np.bincount(self._cells, looping * share * abs(point - present))[self._cells]
            order = np.flatnonzero(looping)[moved[looping].argsort(kind="stable")]
            least = self._cells[order[np.unique(sectors[order], return_index=True)[1]]]
            share[looping & np.isin(self._cells, least)] -= 0.125
            candidate = np.where(share > 0, self.at(present + share * (point - present)), self.old)
        return candidate

    def looping(self, candidate: Array) -> Array:
        """Marks the changes that may be to blame for a loop which the network does not have today."""
        loops = self._loops.of(self._values(candidate)) - self._old_loops if self._loops else set()
        blamed = np.zeros(len(candidate), bool)
        for kind in {kind for kind, *_ in loops}:
            changed = self._causes[kind] & (candidate != self.old)
            ends = [cell for own, *cells in loops if own == kind for cell in cells]
            near = changed & np.isin(self._cells, ends)
            blamed |= near if near.any() else changed
        return blamed

    def warnings(self) -> list[str]:
        names = self._resolved.layout.cell_names
        cells = [names[c] for c in sorted({a for _, a, _ in self._old_loops})]
        kinds = ", ".join(sorted({kind for kind, *_ in self._old_loops}))
        return [f"The present settings already allow a loop ({kinds}) at {some(cells)}."] * bool(cells)

    def _values(self, candidate: Array) -> dict[str, Array]:
        values = self._resolved.values | {
            name: self._resolved.values[name].copy() for name in {name for _, name in self.keys}
        }
        for (_, name), cell, value in zip(self.keys, self._cells, candidate, strict=True):
            values[name][cell] = value
        return values

    def settings(self, candidate: Array) -> dict[str, dict[str, float]]:
        """Its changes, as a controller sends them."""
        by_setting: dict[str, dict[str, float]] = {}
        for n in np.flatnonzero(candidate != self.old):
            cell, name = self.keys[n]
            by_setting.setdefault(name, {})[cell] = float(candidate[n])
        return by_setting

    def changes(self, candidate: Array) -> pd.DataFrame:
        changed = np.flatnonzero(candidate != self.old)
        table = pd.DataFrame([self.keys[n] for n in changed], columns=["cell", "parameter"])
        return table.assign(old=self.old[changed], new=candidate[changed], old_assumed=self._assumed(changed))

    def _assumed(self, keys: Iterable[int]) -> Array:
        """A calibration had to assume it, or nothing gives it and it is the twin's default."""
        tables, fit = list(self._resolved.setting_tables()), self._resolved.scenario.fit
        return np.array(
            [
                _family(name := self.keys[n][1]) in fit.assumed
                or not any(name in given and self._cells[n] in cells for _, cells, given in tables)
                for n in keys
            ],
            bool,
        )
