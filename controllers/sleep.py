"""Puts capacity cells to sleep while their sector is quiet, by the thresholds of TS 28.541, 4.3.58."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from celltwin.bridge.arguments import number_within
from celltwin.bridge.controller import Controller
from celltwin.bridge.link import NetworkView, Observation, Settings
from celltwin.bridge.protocol import SLEEP, CellInfo
from celltwin.common.arrays import Array
from celltwin.common.errors import InputError, some
from celltwin.common.times import MINUTE_MS
from celltwin.controllers.trained import read_fields

OVERLOAD, _LONGEST_MIN = 0.8, 1440
Share = Annotated[float, Meta(ge=0, le=1)]
Minutes = Annotated[float, Meta(ge=0, le=_LONGEST_MIN)]


class Thresholds(Struct, frozen=True):
    """Of one cell, on PRB use. Its helpers are the standard's candidate cells."""

    sleep_below: Share
    helpers_below: Share
    wake_above: Share
    sleep_after_min: Minutes
    wake_after_min: Minutes
    order: int = 0
    """In a sector, the lowest sleeps first and wakes last. Among equals, the highest frequency does."""


NEVER = Thresholds(0, 0, 0, 0, 0)


class Sectors:
    """Which cells can stand in for which. Arrays have a value for each cell along their last axis."""

    def __init__(self, cells: Sequence[CellInfo]) -> None:
        self.sector = np.unique([cell.sector for cell in cells], return_inverse=True)[1]
        self.width_mhz = np.array([cell.bandwidth_mhz for cell in cells])
        self._lte = np.array([cell.technology == "lte" for cell in cells])
        frequency_mhz = np.array([cell.frequency_mhz for cell in cells])
        self.upwards = np.lexsort((-self.width_mhz, frequency_mhz, self.sector))
        """The cells sector by sector, each from its lowest frequency."""
        self._starts = np.unique(self.sector[self.upwards], return_index=True)[1]
        self._for_all = self._lte | (self.summed(self._lte * 1.0) == 0)
        """Those that any UE can use: LTE cells, or all in a sector that has none."""

    def summed(self, values: Array) -> Array:
        """Over each cell's sector."""
        return np.add.reduceat(values[..., self.upwards], self._starts, axis=-1)[..., self.sector]

    def _of_helpers(self, values: Array) -> Array:
        """Not every UE of an LTE cell can use NR."""
        return np.where(self._lte, self.summed(values * self._lte), self.summed(values)) - values

    def sector_load(self, load: Array, awake: Array) -> Array:
        """PRBs in use, as a share of all those in each cell's sector that any UE can use."""
        width_mhz = self.width_mhz * self._for_all
        return self.summed(width_mhz * awake * load) / self.summed(width_mhz)

    def helpers_load(self, load: Array, awake: Array, taking: Array | float = 0.0) -> Array:
        """The PRB use of each cell's helpers together, if they were also `taking` this share of its PRBs.

        NR's PRBs say little of what LTE would need, and are not taken.
        """
        width_mhz = self._of_helpers(self.width_mhz * awake)
        used_mhz = self._of_helpers(self.width_mhz * awake * load) + self.width_mhz * taking * self._for_all
        return np.divide(used_mhz, width_mhz, out=np.full(used_mhz.shape, np.inf), where=width_mhz > 1e-6)

    def first(self, marked: Array, order: Array) -> Array:
        """Marks in each sector the first of those `marked`, given all cells in an order."""
        cells, first = order[marked[order]], np.zeros(len(marked), bool)
        first[cells[np.unique(self.sector[cells], return_index=True)[1]]] = True
        return first

    def spare(self, awake: Array, usable: Array, least_width: float) -> Array:
        """Those that their sectors can do without, if they are `usable` and the others stay `awake`.

        A sector needs its coverage layer, its lowest LTE cell, which anchors EN-DC, and some of its width.
        """
        needed = self.first(usable, self.upwards) | self.first(usable & self._lte, self.upwards)
        width_mhz = self.width_mhz * self._for_all
        left = (self.summed(width_mhz * awake) - width_mhz * awake) / self.summed(width_mhz)
        return ~needed & (left >= least_width - 1e-9)


class Sleep(Controller):
    role, counters, settings = SLEEP, ("prb_utilisation", "on_share"), (SLEEP,)

    def __init__(
        self,
        sleep_below: float = 0.06,
        helpers_below: float = 0.1,
        wake_above: float = 0.15,
        sleep_after_min: float = 15,
        wake_after_min: float = 5,
        least_width: float = 1 / 3,
    ) -> None:
        self.usual = Thresholds(
            number_within("sleep_below", sleep_below, 0, 1),
            number_within("helpers_below", helpers_below, 0, 1),
            number_within("wake_above", wake_above, helpers_below, 1),
            number_within("sleep_after_min", sleep_after_min, 0, _LONGEST_MIN),
            number_within("wake_after_min", wake_after_min, 0, _LONGEST_MIN),
        )
        self.least_width = number_within("least_width", least_width, 0, 1)
        self._by_cell: Mapping[str, Thresholds] = {}

    @classmethod
    def of_cells(cls, by_cell: Mapping[str, Thresholds], least_width: float) -> "Sleep":
        """The other cells never sleep."""
        rule = cls(least_width=least_width)
        rule.usual, rule._by_cell = NEVER, by_cell
        return rule

    def start(self, network: NetworkView) -> None:
        if self._by_cell and self._by_cell.keys().isdisjoint(network.cell_names):
            raise InputError(
                f"These thresholds are for {some(list(self._by_cell), 3)}, which this network lacks. "
                "Tune them on it, or give --controller sleep."
            )
        own = [self._by_cell.get(name, self.usual) for name in network.cell_names]
        self._limits = {key: np.array([getattr(one, key) for one in own]) for key in NEVER.__struct_fields__}
        self._sectors = Sectors(network.cells)
        downwards = self._sectors.upwards[::-1]
        self._order = downwards[self._limits["order"][downwards].argsort(kind="stable")]
        self._told = np.zeros(len(own), bool)
        """Those that this rule wants asleep. The scenario's own shutdowns are none of its business."""
        self._quiet_ms, self._busy_ms = np.zeros((2, len(own)), int)

    def act(self, observation: Observation) -> Settings:
        if not observation.step:
            return None
        asked = observation.settings[SLEEP] > 0
        awake = (observation.counters["on_share"] > 0.5) & ~asked
        load, period_ms = observation.counters["prb_utilisation"], observation.network.period_ms
        limits, sectors, before = self._limits, self._sectors, self._told
        helpers = sectors.helpers_load(load, awake)
        spare = sectors.spare(awake, awake | before, self.least_width)
        quiet = awake & spare & (load < limits["sleep_below"]) & (helpers < limits["helpers_below"])
        # It would only be woken again.
        quiet &= sectors.helpers_load(load, awake, taking=load) <= limits["wake_above"]
        self._quiet_ms = (self._quiet_ms + period_ms) * quiet
        # One at a time in each sector, since each changes the load that the next is judged by.
        busy = sectors.first(before, self._order[::-1]) & (helpers > limits["wake_above"])
        self._busy_ms = (self._busy_ms + period_ms) * busy
        tired = self._quiet_ms >= np.maximum(limits["sleep_after_min"] * MINUTE_MS, 1)
        waking = self._busy_ms >= np.maximum(limits["wake_after_min"] * MINUTE_MS, 1)
        waking |= before & (~spare | (helpers > np.maximum(limits["wake_above"], OVERLOAD)))
        going = sectors.first(tired & ~np.isin(sectors.sector, sectors.sector[waking]), self._order)
        self._told = before & ~waking | going
        # The end of a scheduled shutdown wakes a cell that is to sleep on.
        names, changed = observation.network.cell_names, np.flatnonzero(waking | self._told & ~asked)
        return {SLEEP: {names[c]: int(self._told[c]) for c in changed}} if changed.size else None


class _Tuned(Struct):
    thresholds: dict[str, Thresholds]
    least_width: Share
    candidate: dict[str, Thresholds] = {}


def tuned(folder: Path, candidate: bool = False) -> Sleep:
    """What `celltwin tune` advises, or with `candidate`, what it found even if that was not confirmed."""
    about = read_fields(folder, SLEEP, _Tuned)
    return Sleep.of_cells((candidate and about.candidate) or about.thresholds, about.least_width)
