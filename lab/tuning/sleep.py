"""Tunes the `sleep` rule: what can sleep, when, and at what harm."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import msgspec
import numpy as np

from celltwin.bridge.local import open_local
from celltwin.bridge.protocol import SLEEP
from celltwin.common.errors import InputError
from celltwin.common.seeds import FIRST_TRAINING_SEED
from celltwin.common.times import DAY_MS, HOUR_MS, MINUTE_MS
from celltwin.controllers.catalogue import make_controllers, split_options
from celltwin.controllers.sleep import Sleep, Thresholds
from celltwin.controllers.trained import DESCRIPTION, WEIGHTS, write_trained
from celltwin.data.tidy import write_table
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.reports.sleep import write_sleep_report
from celltwin.lab.runs.results import interval_ms
from celltwin.lab.runs.running import own_controllers
from celltwin.lab.studies.arms import Arm, what_differs
from celltwin.lab.studies.comparing import score_arms, score_setups
from celltwin.lab.studies.statistics import Guard
from celltwin.lab.studies.stretches import without_shortcuts
from celltwin.lab.studies.trial import Score, Setup, prepare
from celltwin.lab.tuning.aims import SEARCHED_SHARE, Aims
from celltwin.lab.tuning.last_word import SUMMARY, LastWord, Tuned
from celltwin.lab.tuning.sleep_prices import Prices, Record, harm_for_saving, ladder, lowered
from celltwin.lab.tuning.sleep_results import SleepResults
from celltwin.twin.loader import load_scenario
from celltwin.twin.replay import Replay, start_of
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario

THRESHOLDS, SCHEDULE = "thresholds.csv", "schedule.csv"
GUARD = "user_throughput_mbps>=-3%"
_SEEDS, _ROUNDS, _RETRIES = 3, 3, 3
_AIMED_SHARE = 0.85
"""Of the allowed harm. The rest is for the interval, which a fit's twins make wider."""
_LONGEST_PERIOD_MS = 15 * MINUTE_MS

Choice = Mapping[str, Thresholds]


def on_other_days(scenario: Scenario) -> Scenario:
    """Just before its own, or else just after, if its trace has recorded those."""
    if scenario.demand.trace and not scenario.demand.days:
        replay, start = Replay(scenario), start_of(scenario)
        span = timedelta(milliseconds=scenario.duration_ms)
        shift = timedelta(days=-(-scenario.duration_ms // DAY_MS))
        last = replay.trace.start + timedelta(milliseconds=replay.length_ms) - span
        for other in (start - shift, start + shift):
            with suppress(InputError):  # A dated change would have no effect then.
                if replay.trace.start <= other <= last:
                    return load_scenario(scenario, {"start": other})
    return scenario


def _by_period(scenario: Scenario) -> Scenario:
    """Without shortcuts, since sleep moves users between sectors."""
    whole = without_shortcuts(scenario)
    if interval_ms(whole) > _LONGEST_PERIOD_MS:
        return load_scenario(whole, {"output.interval": f"{_LONGEST_PERIOD_MS}ms"})
    return whole


class SleepTuning:
    """Bad input is refused when it is made, before any work."""

    FILES = (DESCRIPTION, WEIGHTS, THRESHOLDS, SCHEDULE, SUMMARY)

    def __init__(
        self, base: Scenario, searched: Scenario, controller: str, guards: Sequence[str], runs: int | None
    ) -> None:
        name, options = split_options(controller)
        if name.lower() != SLEEP or options.keys() - {"least_width"}:
            raise InputError(
                f"--controller {controller}: tune fits only sleep, or sleep,least_width=SHARE. "
                "Leave it out to tune constant settings."
            )
        (rule,) = make_controllers(controller)
        assert isinstance(rule, Sleep)
        self._least_width, usual = rule.least_width, Guard.parse(GUARD)
        given = any(Guard.parse(text).kpi == usual.kpi for text in guards)
        self._aims = Aims("energy_kwh", [*[GUARD] * (not given), *guards])
        if (searched.start, searched.demand.days) == (base.start, base.demand.days):
            searched = on_other_days(searched)
        self._whole, self._searched = _by_period(base), _by_period(searched)
        if min(one.duration_ms - one.warm_up_ms for one in (base, searched)) < HOUR_MS:
            raise InputError(
                "Sleep is tuned on an hour or more, and best on whole days. Give --set duration=24h."
            )
        self._present = own_controllers(base)
        self._beside = [n for n in self._present if all(one.role != SLEEP for one in make_controllers(n))]
        self._cells = open_local(self._whole, role="observer", counters=[], settings=[]).network.cells
        own = open_local(self._whole, role=SLEEP, counters=[], settings=[SLEEP]).network.cell_names
        self._own = np.isin([cell.name for cell in self._cells], own)
        carriers = dict.fromkeys(cell.carrier for cell in self._cells)
        self._carriers = [name for name in carriers if self._ladder([name])]
        if not self._carriers:
            raise InputError(
                "No cell can sleep: each is its sector's coverage layer or anchor, or would leave it under "
                f"{self._least_width:.0%} of its width. For the last, try --controller sleep,least_width=0."
            )
        count = _SEEDS if runs is None else max(runs // (len(self._carriers) + 1 + _ROUNDS), 2)
        self._seeds = np.random.default_rng(base.seed).integers(FIRST_TRAINING_SEED, 2**31, count).tolist()

    def _ladder(self, carriers: Sequence[str]) -> list[np.ndarray]:
        steps = (step[self._own[step]] for step in ladder(self._cells, carriers, self._least_width))
        return [step for step in steps if step.size]

    def _with(self, setup: Setup, choice: Choice) -> Setup:
        return replace(setup, controllers=(*setup.controllers, Sleep.of_cells(choice, self._least_width)))

    def _always(self, steps: Sequence[np.ndarray]) -> Choice:
        return {
            self._cells[c].name: Thresholds(1, 1, 1, 0, 0, n) for n, step in enumerate(steps) for c in step
        }

    def _probe(self, setup: Setup, workers: Workers) -> tuple[Prices, list[Score]]:
        """The carriers go in the order of their harm for a kWh, when each sleeps alone on one seed."""

        def played(steps: Sequence[Sequence[np.ndarray]], seeds: Sequence[int]) -> list[list[Score]]:
            setups = {str(n): self._with(setup, self._always(own)) for n, own in enumerate(steps)}
            return list(score_setups(setups, seeds, workers, "Trying carriers", periods=True).values())

        carriers = self._carriers
        if len(carriers) > 1:
            first, *alone = map(
                Record.of, played([[], *(self._ladder([n]) for n in carriers)], self._seeds[:1])
            )
            carriers = [carriers[n] for n in np.argsort([harm_for_saving(first, own) for own in alone])]
        steps = self._ladder(carriers)
        scores = played([steps[:n] for n in range(len(steps) + 1)], self._seeds)
        return Prices(self._cells, steps, list(map(Record.of, scores))), scores[0]

    def _settle(self, prices: Prices, setup: Setup, as_is: Sequence[Score], workers: Workers) -> float:
        """The harm to ask of `prices`, so that the rule itself does nearly as much as is allowed."""
        share = SEARCHED_SHARE if any(score.twin for score in as_is) else _AIMED_SHARE
        first = [score.kpis for score in as_is]
        guard = next(guard for guard in self._aims.guards if guard.kpi == Guard.parse(GUARD).kpi)
        mbps = float(np.mean([kpis[guard.kpi] for kpis in first])) or 1
        harm, tried = share * max(-guard.allowed(mbps) / mbps, 1e-4), list[Choice]()
        for _ in range(_ROUNDS):
            if (choice := prices.thresholds(harm)) in tried:
                break
            tried.append(choice)
            scores = score_setups({"": self._with(setup, choice)}, self._seeds, workers, "Trying thresholds")
            excess = self._aims.used(first, [score.kpis for score in scores[""]]) / share
            factor = 1 / float(np.clip(excess, 0.5, 4))
            harm = prices.milder(harm, factor) if excess * share > 1 else harm * factor
            if abs(excess - 1) < 0.15:
                break
        return harm

    def carry_out(self, folder: Path, out: Path, seeds: Sequence[int], workers: Workers) -> Tuned:
        setup = prepare(self._searched, self._beside, workers)
        prices, as_is = self._probe(setup, workers)
        harm, notes = self._settle(prices, setup, as_is, workers), list[str]()
        word = self._confirm(choice := prices.thresholds(harm), folder, out, seeds, workers)
        for retry in range(1, _RETRIES + 1):
            if not (choice and word.objections and 1 < (used := word.used()) < np.inf):
                break
            # Those seeds have now had a say in the thresholds, so others must judge them.
            seeds = [(max(seeds) + 1 + n) % 2**63 for n in range(len(seeds))]
            notes = [f"Bolder thresholds were tried first, on other seeds, but {word.objections[0]}."]
            # Harm grows about as the square of a threshold. If that step fell short, the next is longer.
            choice = lowered(choice, float(np.clip((_AIMED_SHARE / used) ** (retry / 2), 0.25, 0.85)))
            word = self._confirm(choice, folder, out, seeds, workers)
        if word.objections:
            self._write_controller(folder, {}, candidate=choice)
            notes.append("More --seeds narrow the intervals, and a wider --guard allows more harm.")
        if start_of(self._searched) != start_of(self._whole):
            days = (f"{start_of(one):%Y-%m-%d}" for one in (self._searched, self._whole))
            notes.append(
                "The thresholds were fitted on the days from {}, and scored on those from {}.".format(*days)
            )

        results = SleepResults(resolve_scenario(self._whole), choice, word)
        advice = f"Let {len(choice)} of {len(self._cells)} cells sleep, by the thresholds in {THRESHOLDS}."
        verdict = word.verdict(advice, results.effect(), [(cell, SLEEP) for cell in choice], notes)
        comparison, kept = word.comparison, slice(0 if word.objections else None)
        differing = what_differs([*comparison.arms, Arm("the search", self._searched, self._present)])
        tuned = Tuned(
            out,
            results.thresholds[kept],
            comparison.differences,
            differing,
            comparison.warnings,
            verdict,
            not word.objections,
            results.thresholds,
            comparison,
        )
        write_table(tuned.changes, folder / THRESHOLDS)
        write_table(results.schedule[kept], folder / SCHEDULE)
        tuned.write_summary(folder, saving=results.saving, power_model=self._whole.energy.model)
        write_sleep_report(folder, tuned, results, word.harms())
        return tuned

    def _write_controller(self, folder: Path, thresholds: Choice, **more: Choice) -> None:
        about = {"least_width": self._least_width, "thresholds": thresholds} | more
        write_trained(folder, SLEEP, msgspec.to_builtins(about), {})

    def _confirm(
        self, choice: Choice, folder: Path, out: Path, seeds: Sequence[int], workers: Workers
    ) -> LastWord:
        self._write_controller(folder, choice)
        as_is = Arm("as is", self._whole, self._present)
        played, shown = (Arm("tuned", self._whole, [*self._beside, str(one)]) for one in (folder, out))
        scores = score_arms([as_is, played], seeds, workers, "Scoring", periods=True)
        return LastWord(self._aims, [as_is, shown], scores, seeds)
