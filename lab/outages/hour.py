"""Cuts a scenario to its busy hour, or to another stretch."""

from datetime import datetime, time, timedelta
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter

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
_WARM_UP_MS = 5 * MINUTE_MS
_MS = timedelta(milliseconds=1)
SomeTimed = TypeVar("SomeTimed", bound=Timed)


def busiest_ms(scenario: Scenario, span_ms: int, earliest_ms: int) -> int:
    """When the first stretch begins in which users want most. It looks at whole days, and runs nothing."""
    resolved = resolve_scenario(scenario)
    curves, population = demand_curves(resolved), Population(resolved)
    curve, steps = curves.followed(population.group, population.sector), curves.levels.shape[1]
    hour = (curves.day_ms + curves.step_ms * np.arange(steps)) // HOUR_MS % 24
    wanted_mbps = np.zeros(steps)
    for number, group in enumerate(population.groups):
        if group.traffic == "ftp":
            own, ues = np.unique(curve[population.group == number], return_counts=True)
            wanted_mbps += ues @ curves.levels[own] * np.resize(group.offered_mbps, 24)[hour]
    total, first = np.r_[0, wanted_mbps.cumsum()], -(-earliest_ms // curves.step_ms)
    width = max(span_ms // curves.step_ms, 1)
    sums = (total[width:] - total[:-width])[first:]
    best = np.argmax(sums >= sums.max() * (1 - 1e-9)) if len(sums) else 0
    return max((first + int(best)) * curves.step_ms, earliest_ms) if best else earliest_ms


def stretch_of(scenario: Scenario, at: str, duration: str | None) -> Scenario:
    """It starts a little early, as its warm-up. What was timed from the old start keeps its moment."""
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
        moment = busiest_ms(scenario, span_ms, max(warm_ms, scenario.warm_up_ms))
    if isinstance(moment, time):
        moment = (datetime.combine(start, moment) - start) // _MS % DAY_MS
    begin = start + moment * _MS if isinstance(moment, int) else moment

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
