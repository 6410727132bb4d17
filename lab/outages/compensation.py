"""Asks `tune` what the neighbours of failed cells can do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from celltwin.common.seeds import FIRST_TRAINING_SEED
from celltwin.common.times import MINUTE_MS
from celltwin.lab.outages.losses import AS_IS, OUTAGE, UNSERVED, check_down, radio_of, traffic_table
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.by_cell import THROUGHPUT
from celltwin.lab.studies.comparing import score_arms
from celltwin.lab.studies.tuning import tune
from celltwin.lab.tuning.last_word import Tuned
from celltwin.twin.loader import load_scenario
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.survey import grid_around, strongest
from celltwin.twin.units import format_span

ROLE = "compensation"
MOST_NEIGHBOURS, LEAST_SHARE, MUCH_UNSERVED = 16, 0.02, 0.05
UP_DEG, DOWN_DEG = 4.0, 2.0
_PILOT_SEEDS, _NEAR_SITES = 4, 7
_NEARLY_DB = 10.0  # About what four degrees of tilt give far from a mast.
_SEARCHED_MS = 10 * MINUTE_MS


@dataclass(frozen=True)
class Pilot:
    """What a few runs say, on seeds that nothing is reported on."""

    neighbours: list[str]
    """The cells that take most of the traffic, or that border on places without service."""
    objective: str
    """Service first, if much is lost. Throughput alone would gain by losing the slowest users."""
    holes: bool

    def aims(self, objective: str | None, guards: Sequence[str]) -> dict[str, Any]:
        """For `tune`, with what the user asked for."""
        # Users who get service back are slow, and `tune` would take the lower mean for harm.
        freed = [f"{THROUGHPUT}>=-100%"] * (self.holes and not objective)
        return {"objective": objective or self.objective, "guards": [*guards, *freed]}


def pilot(arms: Sequence[Arm], failed: list[str], workers: Workers) -> Pilot:
    seeds = range(FIRST_TRAINING_SEED, FIRST_TRAINING_SEED + _PILOT_SEEDS)
    arms = [replace(arm, scenario=load_scenario(arm.scenario, _shorter(arm.scenario))) for arm in arms]
    scores = score_arms(arms, seeds, workers, "Finding neighbours", by_cell=True)
    check_down(scores[OUTAGE], failed)
    traffic = traffic_table(arms, scores, failed)
    before_mb, during_mb = (
        np.mean([score.kpis[UNSERVED] for score in scores[arm]]) for arm in (AS_IS, OUTAGE)
    )
    much = during_mb - before_mb > MUCH_UNSERVED * traffic["before_mb"][traffic["state"] == "failed"].sum()
    takers = traffic["cell"][traffic["share"] >= LEAST_SHARE]
    bordering = _next_to_holes(arms, failed)[: MOST_NEIGHBOURS // 2] if much else []
    neighbours = list(dict.fromkeys([*bordering, *takers]))[:MOST_NEIGHBOURS]
    return Pilot(neighbours, UNSERVED if much else THROUGHPUT, bool(bordering))


def _next_to_holes(arms: Sequence[Arm], failed: list[str]) -> list[str]:
    """The cells that are nearly heard where service is lost, which may take no traffic as they stand."""
    before, during = (radio_of(arm.scenario) for arm in arms)
    grid_m, least_dbm = grid_around([before], failed, 60), arms[0].scenario.rrc.min_rsrp_dbm
    lost = strongest(before.survey(grid_m)).cell >= 0
    lost &= (best := strongest(during.survey(grid_m, least_dbm - _NEARLY_DB))).rsrp_dbm <= least_dbm
    shares = pd.Series(best.cell[lost]).value_counts(normalize=True).drop(-1, errors="ignore")
    return [before.resolved.layout.cell_names[c] for c in shares.index[shares >= LEAST_SHARE]]


def safe_tilts(scenario: Scenario, cells: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those of the cells that have room to tilt up, and a range that takes none above the horizon."""
    resolved = resolve_scenario(scenario)
    tilts_deg = {cell: resolved.values["tilt_deg"][resolved.layout.cell_index[cell]] for cell in cells}
    free = [cell for cell in cells if tilts_deg[cell] >= UP_DEG / 2] or list(cells)
    up_deg = np.clip(min((tilts_deg[cell] for cell in free), default=0), 0, UP_DEG)
    return free, [f"tilt_deg=now-{up_deg:g}:now+{DOWN_DEG:g}"]


def with_role(scenario: Scenario, cells: Sequence[str]) -> Scenario:
    """A scenario that names no roles has a balancer, and keeps it."""
    roles: dict[str, Any] = {} if scenario.roles else {"balancer": {}}
    return load_scenario(scenario, {"roles": roles | {ROLE: {"cells": list(cells)}}})


def shortcuts(scenario: Scenario, cells: Sequence[str]) -> dict[str, Any]:
    """For the search: a part of the time, and users only at the sites nearest to these cells.

    Its cost then hardly grows with the network. `focus` cannot do that, since tilt would move its border.
    """
    layout = resolve_scenario(scenario).layout
    masts_m = layout.site_m[np.unique(layout.site[layout.select(cells)])]
    sites = abs(masts_m[:, None] - layout.site_m).argsort(axis=1, kind="stable")[:, :_NEAR_SITES]
    near, groups = np.isin(layout.site[layout.first_cell], sites), dict[str, Any]()
    for name, group in scenario.ues.items():
        own = layout.select_sectors(group.sectors, "ues")
        if group.per_sector and not near[own].all():
            kept = [layout.sector_names[s] for s in own[near[own]]]
            groups[name] = {"sectors": kept} if kept else {"per_sector": 0}
    return _shorter(scenario) | ({"ues": groups} if groups else {})


def _shorter(scenario: Scenario) -> dict[str, Any]:
    return {"duration": format_span(min(scenario.duration_ms, scenario.warm_up_ms + _SEARCHED_MS))}


def compensate(scenario: Scenario, failed: Sequence[str], cells: Sequence[str], **options: Any) -> Tuned:
    """`tune` with these `options`, on those `cells`. Its own folder is not kept."""
    with TemporaryDirectory() as folder:
        cheaper = shortcuts(scenario, [*failed, *cells])
        return tune(with_role(scenario, cells), out=folder, role=ROLE, search_overrides=cheaper, **options)


def with_changes(scenario: Scenario, changes: pd.DataFrame) -> Scenario:
    """They are scheduled for the start, since then no other key of the scenario can override them."""
    made = [
        {"at": "0s", "cells": [cell]} | _nested(setting, value)
        for cell, setting, value in changes[["cell", "parameter", "new"]].itertuples(index=False)
    ]
    present = scenario.model_dump(by_alias=True, exclude_none=True, include={"changes"})["changes"]
    return load_scenario(scenario, {"changes": [*present, *made]})


def _nested(setting: str, value: float) -> dict[str, Any]:
    name, _, carrier = setting.partition(".")
    return {name: {carrier: value} if carrier else value}
