"""A scenario as a study plays it: with no shortcuts, and cut to its busy hour or another stretch."""

import math
from datetime import datetime, time, timedelta
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter
from scipy.sparse import csr_array

from celltwin.common.arrays import Floats
from celltwin.common.errors import InputError
from celltwin.common.times import DAY_MS, HOUR_MS, MINUTE_MS
from celltwin.twin.demand import demand_curves
from celltwin.twin.loader import load_scenario
from celltwin.twin.population import Population
from celltwin.twin.replay import start_of
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario, Timed
from celltwin.twin.units import Moment, format_span, parse_span_ms

BUSIEST = "busiest"
_WARM_UP_MS, _MOST_SLOTS = 5 * MINUTE_MS, 10_000
_MS = timedelta(milliseconds=1)
SomeTimed = TypeVar("SomeTimed", bound=Timed)


def without_shortcuts(scenario: Scenario) -> Scenario:
    """With no `focus` and no training window. Each role keeps its cells."""
    resolved = resolve_scenario(scenario)
    keys: dict[str, Any] = {"training_window": False} if scenario.training_window_ms else {}
    if resolved.focused:
        keys["focus"], layout = ["*"], resolved.layout
        for name, role in resolved.roles.items():
            # A role that names no cells has the first sector in focus.
            if not role.cells and layout.sector[first := resolved.role_cells[name][0]] != layout.sector.min():
                keys[f"roles.{name}.cells"] = [layout.plans[first].sector]
    return load_scenario(scenario, keys) if keys else scenario


def wanted(scenario: Scenario, slot_ms: int, span_ms: int) -> tuple[Floats, Floats]:
    """The Mbit/s of each [sector, slot], and the files a second of each slot. It runs nothing."""
    resolved = resolve_scenario(scenario)
    curves, population = demand_curves(resolved), Population(resolved)
    edges_ms = np.arange(0, span_ms + 1, slot_ms)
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


def _busiest_ms(scenario: Scenario, span_ms: int, earliest_ms: int) -> int:
    """When the first stretch begins in which users want most. It looks at whole days."""
    days_ms = math.ceil(scenario.duration_ms / DAY_MS) * DAY_MS
    slot_ms = max(days_ms // _MOST_SLOTS // MINUTE_MS, 1) * MINUTE_MS
    total, first = (
        np.r_[0, wanted(scenario, slot_ms, days_ms)[0].sum(axis=0).cumsum()],
        -(-earliest_ms // slot_ms),
    )
    width = max(span_ms // slot_ms, 1)
    sums = (total[width:] - total[:-width])[first:]
    best = np.argmax(sums >= sums.max() * (1 - 1e-9)) if len(sums) else 0
    return max((first + int(best)) * slot_ms, earliest_ms) if best else earliest_ms


def stretch_of(scenario: Scenario, at: str, duration: str | None) -> Scenario:
    try:
        span_ms = parse_span_ms(duration) if duration else min(HOUR_MS, scenario.duration_ms)
        moment: Any = None if at.casefold() == BUSIEST else TypeAdapter(Moment).validate_python(at)
    except ValueError:
        raise InputError(
            "--at takes busiest, 19:00, 2024-03-04T19:00 or 19h, and --duration 30min."
        ) from None
    if not span_ms:
        raise InputError("--duration must be longer than zero, as in 30min.")
    start, warm_ms = start_of(scenario), min(_WARM_UP_MS, span_ms // 4)
    if moment is None:
        moment = _busiest_ms(scenario, span_ms, max(warm_ms, scenario.warm_up_ms))
    if isinstance(moment, time):
        moment = (datetime.combine(start, moment) - start) // _MS % DAY_MS
    return cut(scenario, start + moment * _MS if isinstance(moment, int) else moment, span_ms, warm_ms)


def cut(scenario: Scenario, begin: datetime, span_ms: int, warm_ms: int) -> Scenario:
    """It starts a little early, as its warm-up. What was timed from the old start keeps its moment."""
    start = start_of(scenario)

    def dated(timed: list[SomeTimed]) -> list[SomeTimed]:
        return [
            one.model_copy(update={"at": start + one.at * _MS}) if isinstance(one.at, int) else one
            for one in timed
        ]

    demand = scenario.demand.model_copy(update={"events": dated(scenario.demand.events)})
    scenario = scenario.model_copy(update={"demand": demand, "changes": dated(scenario.changes)})
    keys = {"start": begin - warm_ms * _MS, "duration": format_span(warm_ms + span_ms)}
    return load_scenario(
        scenario, keys | {"warm_up": format_span(warm_ms), "output.skip": "0s", "zoom_at": False}
    )
