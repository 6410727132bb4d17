"""One run for its figures alone, in a form that any worker can carry out."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from celltwin.controllers.catalogue import PRETRAINED, file_of, make_controllers, suffix_of
from celltwin.data.errors import InputError
from celltwin.lab.sources import code_digest, companions, digest, files_under, scenario_digest
from celltwin.lab.workers import Workers
from celltwin.twin.blueprint import input_files
from celltwin.twin.loader import load_scenario
from celltwin.twin.scenario import Scenario

_PATH_KEYS = ("network.sites", "demand.trace")


@dataclass(frozen=True)
class Score:
    kpis: dict[str, float]
    by_time: Any = None
    """A DataFrame of the network's figures in each period."""
    by_cell: Any = None
    """A Series of each cell's user throughput."""


@dataclass(frozen=True)
class Setup:
    """A scenario and its controllers, with the files that they need shipped to the workers."""

    scenario: Scenario
    controllers: tuple[Any, ...]
    """Names, or objects for the studies' own use."""
    moved: dict[str, os.PathLike[str]]
    fingerprint: str
    """Changes with anything that the results depend on."""


def prepare(scenario: Scenario, controllers: Sequence[str], workers: Workers) -> Setup:
    """Bad names are refused here, before any work."""
    moved = {str(path): workers.ship(path) for path in input_files(scenario)}
    parts = [code_digest(), scenario_digest(scenario), *controllers]
    for name in controllers:
        make_controllers(name)
        path = file_of(name)
        beside = companions(path) if path and path.suffix == ".py" else []
        parts.append(digest(files_under(path or PRETRAINED, *beside)))
        if path:
            moved[name] = workers.ship(path, beside)
    return Setup(scenario, tuple(controllers), moved, hashlib.sha256(repr(parts).encode()).hexdigest()[:24])


@dataclass(frozen=True)
class Trial:
    setup: Setup
    seed: int
    detailed: bool = False


def carry_out(trial: Trial) -> Score:
    """The controllers run in this process, which gives the same results as their own would."""
    import pyarrow as pa

    from celltwin.bridge.local import seat_locally
    from celltwin.bridge.session import Session
    from celltwin.lab.recorder import Recorder
    from celltwin.twin.engine import Twin

    setup, scenario = trial.setup, trial.setup.scenario
    paths = dict(zip(_PATH_KEYS, (scenario.network.sites, scenario.demand.trace), strict=True))
    here = {key: os.fspath(setup.moved[path]) for key, path in paths.items() if isinstance(path, str)}
    controllers: list[Any] = []
    for name in setup.controllers:
        if name in setup.moved:
            name = os.fspath(setup.moved[name]) + suffix_of(name)
        controllers += make_controllers(name) if isinstance(name, str) else [name]
    session, pieces = Session(Twin(load_scenario(scenario, here), seed=trial.seed)), list[Any]()
    play = seat_locally(session, controllers)
    sink = (lambda name, table: pieces.append(table) if name == "cells" else None) if trial.detailed else None
    recorder = session.onlooker = Recorder(session.twin, sink)
    play(lambda: None)
    recorder.finish()
    kpis = recorder.scorer.kpis()
    if not trial.detailed:
        return Score(kpis)
    cells = pa.concat_tables(pieces).to_pandas()
    cells["user_mbit"] = cells["user_throughput_mbps"].fillna(0) * cells["active_users"]
    sums = cells.groupby("time")[["user_mbit", "active_users", "offered_mb"]].sum()
    controlled = cells[
        cells["cell"].isin(np.array(session.twin.layout.cell_names)[session.twin.blueprint.controlled])
    ]
    by_time = sums[["offered_mb"]].assign(
        user_throughput_mbps=sums["user_mbit"] / sums["active_users"],
        prb_utilisation=cells.groupby("time")["prb_utilisation"].mean(),
        lowest_cell_mbps=controlled.fillna(0).groupby("time")["user_throughput_mbps"].min(),
    )
    counted = cells[cells["time"] >= session.twin.start + timedelta(milliseconds=scenario.warm_up_ms)]
    sums = counted.groupby("cell", sort=False)[["user_mbit", "active_users"]].sum()
    return Score(kpis, by_time, sums["user_mbit"] / sums["active_users"])


def seeds_from(first: int, count: int | Sequence[int]) -> list[int]:
    seeds = list(range(first, first + count)) if isinstance(count, int) else list(count)
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError("Give one seed or more, each once.")
    return seeds
