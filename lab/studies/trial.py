"""One run for its figures alone, in a form that any worker can carry out."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice
from numbers import Integral
from typing import Any

from celltwin.common.errors import InputError
from celltwin.controllers.catalogue import PRETRAINED, file_of, make_controllers, suffix_of
from celltwin.lab.output.fingerprints import (
    code_digest,
    controller_files,
    digest,
    files_under,
    scenario_digest,
)
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.refusals import refuse_keys, refuse_options, require_setup
from celltwin.lab.studies.grid import check_runs
from celltwin.twin.inputs import input_files, input_names
from celltwin.twin.loader import Overrides, load_scenario
from celltwin.twin.plausible import count_twins, plausible_twin
from celltwin.twin.scenario import Scenario

_MOST_WARNINGS = 8
_FIRST_TWINS = 5  # Student's quantile is 2.8 for five, and 4.3 for three.
FEWEST_SEEDS_FOR_TWINS = 3
"""Two twins would bound nothing, so fewer seeds go to the best fit."""


@dataclass(frozen=True)
class Score:
    kpis: dict[str, float]
    warnings: Sequence[str] = ()
    by_time: Any = None
    """A DataFrame of the network's figures in each period."""
    cells: Any = None
    """A DataFrame of every counter by cell name, after the warm-up. Over several cells, the user throughput
    is the sum of `user_mbit` over that of `busy_s`, which is the time for which users had data waiting."""
    cell_periods: Any = None
    """A DataFrame with a row for each `time` and `cell`, after the warm-up."""
    touched: frozenset[tuple[str, str]] = frozenset()
    """Each cell and setting that a controller changed."""
    twin: int = 0

    @property
    def cell_sums(self) -> Any:
        """A DataFrame of each cell's parts of the KPIs."""
        from celltwin.lab.studies.profiles import parts_of_kpis

        return parts_of_kpis(self.cells)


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
    require_setup(scenario)
    moved = {str(path): workers.ship(path) for path in input_files(scenario)}
    parts = [code_digest(), scenario_digest(scenario), *controllers]
    for name in controllers:
        make_controllers(name)
        path, files = file_of(name), controller_files(name)
        parts.append(digest(files_under(*files or [PRETRAINED])))
        if path:
            moved[name] = workers.ship(path, files)
    return Setup(scenario, tuple(controllers), moved, hashlib.sha256(repr(parts).encode()).hexdigest()[:24])


@dataclass(frozen=True)
class Trial:
    setup: Setup
    seed: int
    detailed: bool = False
    """Its score is to have `by_time`, `cells` and `touched`."""
    twin: int = 0
    """The number of the plausible twin to run, or 0 for the best fit."""
    by_cell: bool = False
    """Its score is to have `cells`, which alone costs next to nothing."""
    periods: bool = False
    """Its score is to have all details, and `cell_periods`, which is large."""


def carry_out(trial: Trial) -> Score:
    from celltwin.lab.runs.simulation import Simulation
    from celltwin.lab.studies.profiles import Profile, cell_figures

    setup, scenario = trial.setup, trial.setup.scenario
    here = {key: os.fspath(setup.moved[name]) for key, name in input_names(scenario).items()}
    scenario = load_scenario(scenario, here if here != input_names(scenario) else None)
    simulation = Simulation(plausible_twin(scenario, trial.twin) if trial.twin else scenario, seed=trial.seed)
    simulation.seat(
        [
            os.fspath(setup.moved[one]) + suffix_of(one) if one in setup.moved else one
            for one in setup.controllers
        ]
    )
    profile = Profile(simulation.twin, periods=trial.periods) if trial.detailed or trial.periods else None
    simulation.record(profile.add if profile else None)
    simulation.play()
    simulation.finish()
    scorer = simulation.recorder.scorer
    cells = cell_figures(simulation.twin, scorer) if profile or trial.by_cell else None
    score = Score(scorer.kpis(), scorer.warnings(), cells=cells, twin=trial.twin)
    if profile:
        periods, touched = profile.cell_periods(), frozenset(profile.touched)
        score = replace(score, by_time=profile.by_time(), cell_periods=periods, touched=touched)
    # The twin is in cycles of references, so its copy of a radio map would outlast hundreds of trials.
    vars(simulation.twin).clear()
    return score


def draw_twins(twins: int, seeds: int) -> list[int]:
    """The plausible twin of each seed in turn. More seeds change none before them, so a sweep can grow.

    An interval needs several twins above all, and then two seeds of each to tell the fit's part from theirs.
    """
    if not twins or seeds < FEWEST_SEEDS_FOR_TWINS:
        return [0] * seeds
    first = range(1, min(twins, _FIRST_TWINS) + 1)
    pairs = (number for number in range(len(first) + 1, twins + 1) for _ in range(2))
    return list(islice(chain(first, first, pairs, cycle(range(1, twins + 1))), seeds))


def trials_of(setups: Sequence[Setup], seeds: Sequence[int], **wanted: bool) -> list[Trial]:
    """Of each setup on each seed, with the details `wanted`. A seed has one twin in all that have any."""
    counts = [count_twins(setup.scenario) for setup in setups]
    twins = draw_twins(min(filter(None, counts), default=0), len(seeds))
    return [
        Trial(setup, seed, twin=twin if count else 0, **wanted)
        for setup, count in zip(setups, counts, strict=True)
        for seed, twin in zip(seeds, twins, strict=True)
    ]


def working_order(trials: Sequence[Trial]) -> list[int]:
    """Twin by twin, and within each setup by setup, since a worker keeps the static tables of only a few."""
    return sorted(range(len(trials)), key=lambda n: trials[n].twin)


def warnings_of(scores: Mapping[str, Sequence[Score]]) -> list[str]:
    """For each arm that has any, those of its first run that does. Other seeds differ only in the figures."""
    lines = []
    for name, own in scores.items():
        if warned := [score for score in own if score.warnings]:
            lines.append(f'In "{name}" ({len(warned)} of {len(own)} runs): {" ".join(warned[0].warnings)}')
    more = len(lines) - _MOST_WARNINGS
    return lines[:_MOST_WARNINGS] + [f"{more} more have warnings."] * (more > 0)


def check_seed(seed: int | None, seeds: int | Sequence[int], overrides: Overrides) -> None:
    if not isinstance(seeds, int):
        refuse_options({"--seed": seed is not None}, reason := "the seeds are listed")
        refuse_keys(overrides, {"seed": reason})


def seeds_from(first: int, count: int | Sequence[int], times: int = 1) -> list[int]:
    """`times` is how many runs each seed has."""
    check_runs(times * (count if isinstance(count, int) else len(count)))
    seeds = list(range(first, first + count)) if isinstance(count, int) else list(count)
    if not seeds or not all(isinstance(seed, Integral) and 0 <= int(seed) < 2**63 for seed in seeds):
        raise InputError("Give one seed or more, as whole numbers from 0 to 2**63 - 1.")
    if len(set(seeds)) < len(seeds):
        raise InputError("Give each seed once.")
    return seeds
