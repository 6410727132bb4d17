"""A short scenario in which every sector has its busy hour at once, at any month's demand."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from celltwin.common.arrays import Floats
from celltwin.common.errors import InputError
from celltwin.common.times import HOUR_MS, MINUTE_MS, SECOND_MS
from celltwin.twin.demand import Curves, demand_curves
from celltwin.twin.loader import load_scenario
from celltwin.twin.population import Population
from celltwin.twin.resolved import ResolvedScenario, resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.units import format_span

Upgrades = Mapping[str, Mapping[str, Any]]
"""Entries of the scenario's `sectors`."""
WHOLE_NETWORK = {"focus": "*", "training_window": False, "zoom_at": False}
_SLOT_MS, _WARM_UP_MS = 15 * MINUTE_MS, 3 * MINUTE_MS
_FILES_A_CELL, _MOST_LIFT = 1500, 20.0


class BusyHour:
    """A sector's busy hour is the one in which its users want most, of all that the scenario plays.

    The run is of the network's own busy hour, or enough of it for steady figures, with each sector's demand
    lifted to its own peak. So its cost does not grow with the days, nor with the kinds of sector.
    """

    def __init__(self, scenario: Scenario) -> None:
        resolved = resolve_scenario(scenario)
        curves, slot_ms = demand_curves(resolved), min(_SLOT_MS, scenario.duration_ms)
        mbps, files_per_s = _wanted(resolved, curves, slot_ms)
        if not mbps.any():
            raise InputError(
                'There is no demand to grow: no group of UEs has traffic = "ftp" and offered_mbps.'
            )
        hour = min(HOUR_MS // _SLOT_MS, mbps.shape[1])
        hourly_mbps = np.lib.stride_tricks.sliding_window_view(mbps, hour, axis=1).mean(axis=2)
        first = int(hourly_mbps.sum(axis=0).argmax())
        files_a_slot = files_per_s[first : first + hour].mean() * slot_ms / SECOND_MS
        slots = min(math.ceil(_FILES_A_CELL * len(resolved.layout.plans) / files_a_slot), hour)
        played_mbps = mbps[:, first : first + slots].mean(axis=1)
        self._lift = (hourly_mbps.max(axis=1) / played_mbps.clip(1e-9)).clip(max=_MOST_LIFT)
        self.start = curves.start + timedelta(milliseconds=first * slot_ms)
        self.span_ms = slots * slot_ms
        changes = WHOLE_NETWORK | {
            "start": self.start - timedelta(milliseconds=_WARM_UP_MS),
            "duration": format_span(_WARM_UP_MS + self.span_ms),
            "warm_up": format_span(_WARM_UP_MS),
            "fidelity": "flow",
            "output": {"skip": "0s", "interval": format_span(_WARM_UP_MS), "ttis": False},
        }
        self._scenario = load_scenario(_dated(scenario, curves), changes)

    def scenario(self, factor: Floats, upgrades: Upgrades) -> Scenario:
        """With each sector's demand grown by its `factor`."""
        return grown(self._scenario, self._lift * factor, upgrades)


def grown(scenario: Scenario, factor: Floats, upgrades: Upgrades) -> Scenario:
    """`factor` is by sector."""
    demand, layout = scenario.demand, resolve_scenario(scenario).layout
    changes: dict[str, Any] = {"sectors": dict(upgrades)}
    if np.ptp(factor) == 0:
        return load_scenario(scenario, changes | {"demand.scale": float(f"{demand.scale * factor[0]:.6g}")})
    scales = np.ones(len(factor))
    for area in demand.areas:
        scales[layout.select_sectors(area.sectors, "demand.areas")] = area.scale
    areas = {
        str(len(demand.areas) + number): {"sectors": name, "scale": float(f"{scale:.4g}")}
        for number, (name, scale) in enumerate(zip(layout.sector_names, scales * factor, strict=True))
    }
    return load_scenario(scenario, changes | {"demand.areas": areas})


def _wanted(resolved: ResolvedScenario, curves: Curves, slot_ms: int) -> tuple[Floats, Floats]:
    """The Mbit/s of each [sector, slot], and the files a second of each slot."""
    population = Population(resolved)
    edges_ms = np.arange(0, resolved.scenario.duration_ms + 1, slot_ms)
    steps_ms = curves.step_ms * np.arange(curves.levels.shape[1] + 1)
    sums = np.pad(curves.levels.cumsum(axis=1), ((0, 0), (1, 0))) * curves.step_ms
    levels = np.diff([np.interp(edges_ms, steps_ms, own) for own in sums], axis=1) / slot_ms
    hour = (curves.day_ms + edges_ms[:-1]) // HOUR_MS % 24
    mbps, files_per_s = np.zeros((len(curves.of_sector), len(hour))), np.zeros(len(hour))
    curve = curves.followed(population.group, population.sector)
    ends = np.searchsorted(population.group, np.arange(len(population.groups) + 1))
    for group, ues in zip(population.groups, map(slice, ends, ends[1:]), strict=True):
        if group.traffic == "ftp":
            sectors, row = np.unique(population.sector[ues], return_inverse=True)
            counts = csr_array((np.ones(len(row)), (row, curve[ues])), (len(sectors), len(levels)))
            own_mbps = counts @ levels * np.resize(group.offered_mbps, 24)[hour]
            mbps[sectors] += own_mbps
            files_per_s += own_mbps.sum(axis=0) / (8 * np.resize(group.file_mb, 24)[hour])
    return mbps, files_per_s


def _dated(scenario: Scenario, curves: Curves) -> Scenario:
    """What is timed from the start keeps its time when the start moves."""

    def dated(timed: list[Any]) -> list[Any]:
        return [
            one.model_copy(update={"at": curves.start + timedelta(milliseconds=one.at)})
            if isinstance(one.at, int)
            else one
            for one in timed
        ]

    demand = scenario.demand.model_copy(update={"events": dated(scenario.demand.events)})
    return scenario.model_copy(update={"changes": dated(scenario.changes), "demand": demand})
