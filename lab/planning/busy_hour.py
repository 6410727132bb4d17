"""A short scenario in which every sector has its busy hour at once, at any month's demand."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from celltwin.common.arrays import Floats
from celltwin.common.errors import InputError
from celltwin.common.times import HOUR_MS, MINUTE_MS, SECOND_MS
from celltwin.lab.studies.stretches import cut, wanted
from celltwin.twin.loader import load_scenario
from celltwin.twin.replay import start_of
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.units import format_span

Upgrades = Mapping[str, Mapping[str, Any]]
"""Entries of the scenario's `sectors`."""
_SLOT_MS, _WARM_UP_MS = 15 * MINUTE_MS, 3 * MINUTE_MS
_FILES_A_CELL, _MOST_LIFT = 1500, 20.0


class BusyHour:
    """A sector's busy hour is the one in which its users want most, of all that the scenario plays.

    The run is of the network's own busy hour, or enough of it for steady figures, with each sector's demand
    lifted to its own peak. So its cost does not grow with the days, nor with the kinds of sector.
    """

    def __init__(self, scenario: Scenario) -> None:
        resolved, slot_ms = resolve_scenario(scenario), min(_SLOT_MS, scenario.duration_ms)
        mbps, files_per_s = wanted(scenario, slot_ms, scenario.duration_ms)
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
        self.start = start_of(scenario) + timedelta(milliseconds=first * slot_ms)
        self.span_ms = slots * slot_ms
        short = cut(scenario, self.start, self.span_ms, _WARM_UP_MS)
        self._scenario = load_scenario(
            short, {"fidelity": "flow", "output.interval": format_span(_WARM_UP_MS)}
        )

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
