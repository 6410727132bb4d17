"""Finds constant settings by CMA-ES, and then the fewest changes that keep their gain."""

import math
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from celltwin.common.arrays import Array
from celltwin.common.seeds import FIRST_TRAINING_SEED
from celltwin.controllers.fixed import Fixed
from celltwin.lab.output.console import as_text, progress
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.studies.trial import Setup, Trial, carry_out, draw_twins
from celltwin.lab.tuning.aims import Aims, Kpis
from celltwin.lab.tuning.space import Space
from celltwin.twin.plausible import count_twins

POPULATION = 12
KEPT_GAIN = 0.9
_SHORTENING_SEEDS = 3

Day = tuple[int, int]
"""A seed and a plausible twin."""


def shortest(
    changes: Sequence[int], merit: Callable[[list[int]], float], most_tries: int
) -> tuple[list[int], bool]:
    """Those of `changes` that keep most of their merit, and whether each of them was shown to be needed.

    It drops them in runs, first ones first, and halves a run that is missed (Zeller's delta debugging).
    """
    kept, bar = list(changes), -math.inf

    def suffices(rest: list[int]) -> bool:
        nonlocal bar
        if enough := (found := merit(rest)) >= bar:
            bar = max(bar, min(found, KEPT_GAIN * found))
        return enough

    waiting, needed = deque([kept] if len(kept) > 1 else []), set[int]()
    if waiting:
        suffices(kept)
    while waiting and len(kept) > 1:
        run = waiting.popleft()
        if rest := [change for change in kept if change not in run]:
            if not most_tries:
                return kept, False
            most_tries -= 1
        if rest and suffices(rest):
            kept, needed = rest, set()
        elif len(run) > 1:
            waiting += [run[: len(run) // 2], run[len(run) // 2 :]]
        else:
            needed.add(run[0])
        if not waiting:  # One that was needed beside a dropped change may be so no longer.
            waiting += [[change] for change in kept if change not in needed]
    return kept, True


class Search:
    """`setup` has the controllers that play beside a candidate, and `as_is` those that it is set against.

    Without `as_is`, nothing is asked of a candidate but its objective.
    """

    def __init__(
        self, space: Space, aims: Aims, role: str, setup: Setup, as_is: Setup | None, workers: Workers
    ) -> None:
        self._space, self._aims, self._role, self._workers = space, aims, role, workers
        self._setup, self._as_is = setup, as_is
        self._generator, self._twins = np.random.default_rng(setup.scenario.seed), count_twins(setup.scenario)

    def _new_seed(self) -> int:
        return int(self._generator.integers(FIRST_TRAINING_SEED, 2**31))

    def _with(self, candidate: Array) -> Setup:
        fixed = Fixed(self._space.settings(candidate), self._role)
        return replace(self._setup, controllers=(*self._setup.controllers, fixed))

    def _play(self, setups: Sequence[Setup], days: Sequence[Day]) -> list[Kpis]:
        trials = [Trial(setup, seed, twin=twin) for setup in setups for seed, twin in days]
        return [score.kpis for score in self._workers.map(carry_out, trials)]

    def _candidate(self, point: Array) -> Array:
        return self._space.without_loops(point[1:]) if self._as_is else self._space.at(point[1:])

    def _merits(self, points: Sequence[Array], day: Day) -> list[float]:
        setups = [self._with(self._candidate(point)) for point in points]
        if not self._as_is:
            return list(map(self._aims.value, self._play(setups, [day])))
        first, *others = self._play([self._as_is, *setups], [day])
        return [self._aims.merit([first], [other]) for other in others]

    def explore(self, runs: float) -> tuple[Array, pd.DataFrame]:
        """The best candidate, and each generation's mean and best merit."""
        with warnings.catch_warnings(action="ignore"):
            import cma

        options = {"popsize": POPULATION, "bounds": [-1, 1], "verbose": -9, "seed": math.nan}
        # CMA-ES needs two dimensions or more, so there is one to spare. It folds its space at the bounds,
        # where good points on both sides of the fold would cancel, so it starts clear of them.
        strategy = cma.CMAEvolutionStrategy(
            np.r_[0, self._space.start().clip(-0.5, 0.5)],
            0.5,
            options | {"randn": lambda *shape: self._generator.standard_normal(shape)},
        )
        generations, curve = max(round(runs / POPULATION), 1), []
        with progress("Tuning", generations) as advance:
            for generation in range(generations):
                # A generation is ranked on one twin, and the next finds that one's static tables built.
                twin = generation // 2 % self._twins + 1 if self._twins else 0
                points = strategy.ask()
                merits = pd.Series(self._merits(points, (self._new_seed(), twin)))
                # A run with every controlled cell off has no T_min or T_std, and ranks last.
                strategy.tell(points, (-merits.fillna(merits.min() - 1).fillna(0)).tolist())
                curve.append(merits.agg(["mean", "max"]).tolist())
                advance(1, as_text(curve[-1][0]))
        return self._candidate(strategy.result.xfavorite), pd.DataFrame(curve, columns=["mean", "best"])

    def shorten(self, candidate: Array, runs: float) -> tuple[Array, bool]:
        """`shortest`, on new seeds that every try shares. The smallest changes are the first to go."""
        assert self._as_is
        space, as_is, first = self._space, self._as_is, list[Kpis]()
        days = [(self._new_seed(), twin) for twin in draw_twins(self._twins, _SHORTENING_SEEDS)]
        order = abs(space.point_of(candidate) - space.point_of(space.old)).argsort(kind="stable")
        tries = int(runs / len(days))

        def only(changes: list[int]) -> Array:
            return np.where(np.isin(np.arange(len(candidate)), changes), candidate, space.old)

        with progress("Shortening", tries + 1) as advance:

            def merit(changes: list[int]) -> float:
                advance()
                if space.looping(fewer := only(changes)).any():
                    return math.nan
                first.extend(() if first else self._play([as_is], days))
                return self._aims.merit(first, self._play([self._with(fewer)], days))

            kept, finished = shortest([n for n in order if candidate[n] != space.old[n]], merit, tries)
        return only(kept), finished
