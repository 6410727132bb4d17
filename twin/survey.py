"""What is heard on a grid, carrier by carrier, and where two networks differ in that."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from celltwin.common.arrays import Array
from celltwin.twin.coverage import coverage_on, grid_over
from celltwin.twin.path_gains import Beams
from celltwin.twin.radio_map import BEAM_SETTINGS, beams_of
from celltwin.twin.resolved import ResolvedScenario

_SETTINGS = (*BEAM_SETTINGS, "sleep")
_MOST_MOMENTS = 24
_SPACINGS_AROUND = 1.5


@dataclass(frozen=True)
class Heard:
    """Arrays of [row, column], for the strongest cell. Where there is no service, `cell` is -1."""

    cell: Array
    rsrp_dbm: Array
    sinr_db: Array


@dataclass(frozen=True)
class Radio:
    """A network under some tilts and powers."""

    resolved: ResolvedScenario
    beams: Beams

    @classmethod
    def at(cls, resolved: ResolvedScenario, at_ms: int = 0) -> Self:
        """As its scenario has it then, if every cell that is told to sleep does."""
        values = {name: resolved.values[name].copy() for name in _SETTINGS}
        for when_ms, cells, settings in resolved.changes:
            for name in settings.keys() & values.keys() if when_ms <= at_ms else ():
                values[name][cells] = settings[name]
        return cls(resolved, beams_of(resolved.layout, values | {"on": values["on"] * (1 - values["sleep"])}))

    def survey(self, grid_m: Array, least_dbm: float | None = None) -> dict[str, Heard]:
        """By carrier, on the places of `grid_over`. By default a cell counts if a UE could camp on it."""
        least_dbm = self.resolved.scenario.rrc.min_rsrp_dbm if least_dbm is None else least_dbm
        found = coverage_on(self.resolved, grid_m, self.beams.level_mw, self.beams.tilt_deg)
        cell = np.where(found.rsrp_dbm > least_dbm, found.cell, -1)
        return {
            name: Heard(cell[..., n], found.rsrp_dbm[..., n], found.sinr_db[..., n])
            for n, name in enumerate(self.resolved.layout.carrier_names)
        }

    @cached_property
    def _facts(self) -> dict[str, tuple[object, ...]]:
        """All that decides where each cell that is on is heard."""
        scenario = self.resolved.scenario
        shared = scenario.antenna, scenario.propagation, scenario.network.terrain_seed
        return {
            plan.name: (plan.band, plan.place_m, plan.azimuth_deg, plan.height_m, level_mw, tilt_deg, shared)
            for plan, level_mw, tilt_deg in zip(self.resolved.layout.plans, *self.beams, strict=True)
            if level_mw
        }

    def changed_from(self, other: "Radio") -> list[str]:
        """The cells of either that radiate differently in the two."""
        return [c for c in other._facts | self._facts if self._facts.get(c) != other._facts.get(c)]


def strongest(heard: dict[str, Heard]) -> Heard:
    """At each place, the carrier with the highest RSRP."""
    best = np.argmax([one.rsrp_dbm for one in heard.values()], axis=0)[None]
    parts = zip(*(vars(one).values() for one in heard.values()), strict=True)
    return Heard(*(np.take_along_axis(np.array(part), best, 0)[0] for part in parts))


def most_different(first: ResolvedScenario, other: ResolvedScenario) -> tuple[int, Radio, Radio]:
    """The first moment at which the most cells radiate differently in two scenarios, and the two then."""
    old, new = (
        {
            (at_ms, cells.tobytes(), tuple(settings.items()))
            for at_ms, cells, settings in own.changes
            if settings.keys() & _SETTINGS
        }
        for own in (first, other)
    )
    moments = sorted({0, *(change[0] for change in old ^ new)})[:_MOST_MOMENTS]
    pairs = ((at_ms, Radio.at(first, at_ms), Radio.at(other, at_ms)) for at_ms in moments)
    return max(pairs, key=lambda pair: len(pair[2].changed_from(pair[1])))


def grid_around(radios: list[Radio], cells: list[str], side_pixels: int) -> Array:
    """Over the sectors that lie near any of these cells, in any of the networks that has it."""
    from scipy.spatial import KDTree

    middles_m, reaches_m = [], []
    for layout in (radio.resolved.layout for radio in radios):
        sites = np.unique(layout.site[[layout.cell_index[c] for c in cells if c in layout.cell_index]])
        if not len(sites):
            continue
        tree = KDTree(np.c_[layout.sector_m.real, layout.sector_m.imag])
        masts_m = np.c_[layout.site_m[sites].real, layout.site_m[sites].imag]
        near = np.unique(
            np.concatenate(tree.query_ball_point(masts_m, _SPACINGS_AROUND * layout.spacing_m[sites]))
        )
        middles_m.append(layout.sector_m[near])
        reaches_m.append(abs(layout.sector_reach_m[near]))
    return grid_over(np.concatenate(middles_m), np.concatenate(reaches_m), side_pixels)
