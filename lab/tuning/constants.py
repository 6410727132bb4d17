"""Tunes constant settings: search, shorten, and confirm."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from celltwin.controllers.catalogue import make_controllers
from celltwin.controllers.trained import DESCRIPTION, WEIGHTS, write_trained
from celltwin.data.tidy import write_table
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.reports.figures import lines
from celltwin.lab.reports.page import Section, write_report
from celltwin.lab.runs.running import own_controllers
from celltwin.lab.studies.arms import Arm, what_differs
from celltwin.lab.studies.comparing import score_arms
from celltwin.lab.studies.doubts import explain_parts
from celltwin.lab.studies.stretches import without_shortcuts
from celltwin.lab.studies.trial import prepare
from celltwin.lab.tuning.aims import Aims
from celltwin.lab.tuning.last_word import SUMMARY, LastWord, Tuned
from celltwin.lab.tuning.search import KEPT_GAIN, Search
from celltwin.lab.tuning.space import Space
from celltwin.twin.loader import Overrides, load_scenario
from celltwin.twin.scenario import Scenario

CHANGES = "changes.csv"


def _beside(present: Sequence[str], role: str) -> list[str]:
    return [name for name in present if all(one.role not in (role, None) for one in make_controllers(name))]


class Constants:
    """Bad input is refused when it is made, before any work."""

    FILES = (DESCRIPTION, WEIGHTS, CHANGES, SUMMARY)

    def __init__(
        self, base: Scenario, searched: Scenario, aims: Aims, role: str, settings: Sequence[str], runs: float
    ) -> None:
        self._whole, self._searched, self._aims = without_shortcuts(base), searched, aims
        self._role, self._runs, self._present = role, runs, own_controllers(base)
        self._space = Space(base, role, settings)

    def carry_out(self, folder: Path, out: Path, seeds: Sequence[int], workers: Workers) -> Tuned:
        space, aims, present, beside = (
            self._space,
            self._aims,
            self._present,
            _beside(self._present, self._role),
        )
        setup, as_is = (prepare(self._searched, names, workers) for names in (beside, present))
        search = Search(space, aims, self._role, setup, as_is, workers)
        found, curve = search.explore(self._runs)
        best, finished = search.shorten(found, self._runs / 2)
        about = {"role": self._role, "objective": aims.objective, "settings": space.settings(best)}
        write_trained(folder, "constant", about, {})

        arms = [Arm("as is", self._whole, present), Arm("tuned", self._whole, [*beside, str(folder)])]
        scores = score_arms(arms, seeds, workers, "Scoring", by_cell=True)
        arms[1] = replace(arms[1], controllers=[*beside, str(out)])
        word, candidate = LastWord(aims, arms, scores, seeds), space.changes(best)
        if word.objections:
            write_trained(folder, "constant", about | {"settings": {}, "candidate": about["settings"]}, {})
        count = f"{len(candidate)} change{'s' * (len(candidate) != 1)}"
        verdict = word.verdict(
            f"The gain is confirmed. Make the {count} in {CHANGES}.",
            f"what the search found ({count}) takes {' and '.join(map(word.from_to, aims.weights))}",
            list(zip(candidate["cell"], candidate["parameter"], strict=True)),
        )
        comparison = word.comparison
        tuned = Tuned(
            out,
            candidate[:0] if word.objections else candidate,
            comparison.differences,
            what_differs([*arms, Arm("the search", self._searched, present)]),
            [*comparison.warnings, *space.warnings()],
            verdict,
            not word.objections,
            candidate,
            comparison,
        )
        write_table(tuned.changes, folder / CHANGES)
        tuned.write_summary(folder)
        shortening = f"Of {(found != space.old).sum()} changes, {len(candidate)} were kept. " + (
            f"Without any one of them, under {KEPT_GAIN:.0%} of the gain was left, or a loop formed."
            if finished
            else "The runs ended before each was tried alone, so more --runs may shorten the list."
        )
        _write_report(folder, tuned, word.harms(), shortening, curve)
        return tuned


def _write_report(
    folder: Path, tuned: Tuned, harms: pd.DataFrame, shortening: str, curve: pd.DataFrame
) -> None:
    assumed = (
        "Where old_assumed is true, the old value is an assumption. Read the real one before you change it."
    )
    changes = [tuned.candidate, *[assumed] * bool(tuned.candidate["old_assumed"].any())]
    history = lines("Gain less a penalty for harm, each generation on a new seed", "", curve, "generation")
    sections = [
        Section("The changes" if tuned.confirmed else "Tried, and not advised", changes),
        Section("Harm to the whole network", [harms]),
        Section("On fresh seeds", [*explain_parts(tuned.differences), tuned.differences]),
        Section("The search", [shortening, history, tuned.what_differs]),
    ]
    write_report(folder, "celltwin tune", tuned.verdict, sections, tuned.warnings)


def search_freely(
    scenario: Scenario, *, out: str | Path, objective: str, runs: float, search_overrides: Overrides
) -> None:
    """The search alone, as a rival for learners: like them, it may form loops and do harm."""
    aims, space, role = Aims(objective), Space(scenario, "balancer", ()), "balancer"
    with Workers(0) as workers:
        beside = _beside(own_controllers(scenario), role)
        setup = prepare(load_scenario(scenario, search_overrides), beside, workers)
        best, _ = Search(space, aims, role, setup, None, workers).explore(runs)
    Path(out).mkdir(parents=True, exist_ok=True)
    about = {"role": role, "objective": objective, "settings": space.settings(best)}
    write_trained(Path(out), "constant", about, {})
