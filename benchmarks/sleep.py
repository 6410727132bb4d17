"""The `sleep` rule, tuned and as shipped, beside the best fixed timer: sleep.py [EXPORT or FIT/scenario.toml]

With no argument it is tuned on Mondays of `city-5g`, and scored on Wednesdays. An export is calibrated first.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from celltwin import lab
from celltwin.bridge.local import open_local
from celltwin.common.seeds import FIRST_TEST_SEED
from celltwin.controllers.sleep import Sleep
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.comparing import score_arms
from celltwin.lab.studies.statistics import interval
from celltwin.lab.tuning.sleep_prices import ladder
from celltwin.twin.loader import load_scenario

STEP_MIN, STEPS = 15, 96


def with_timers(scenario, timers):
    """Each is some cells, and the step of the day at which they go to sleep and for how many."""
    own = scenario.model_dump(mode="json", by_alias=True, exclude_none=True)["changes"]
    for cells, first, steps in timers:
        at = "{:02}:{:02}".format(*divmod(first * STEP_MIN, 60))
        when = {"at": "0s"} if steps == STEPS else {"at": at, "duration": f"{steps * STEP_MIN}min"}
        own += [when | {"cells": cells, "sleep": True}] * (steps > 0)
    return load_scenario(scenario, {"changes": own})


def by_time_of_day(scores):
    rows = pd.concat(score.cell_periods for score in scores)
    return rows.groupby(rows["time"].dt.time)[["energy_kwh", "busy_s"]].sum().to_numpy()


def best_windows(days, harm):
    """A window for each step of a ladder, which together save most for this much more waiting."""
    front = [(0.0, 0.0, ())]
    for before, after in pairwise(days):
        sums = np.cumsum(np.r_[[[0, 0]], after - before, after - before] / days[0].sum(axis=0), axis=0)
        windows = [
            (*(sums[first + steps] - sums[first]), ((first, steps),))
            for first in range(STEPS)
            for steps in range(STEPS + 1)
        ]
        front = undominated([(a + c, b + d, x + y) for c, d, y in undominated(windows) for a, b, x in front])
    return next(windows for _, waited, windows in front if waited <= harm)


def undominated(options):
    """From the least energy on, each with less waiting than the one before."""
    kept = []
    for option in sorted(options):
        if not kept or option[1] < kept[-1][1]:
            kept.append(option)
    return kept


def change(first, other, kpi):
    before = np.array([score.kpis[kpi] for score in first])
    after = np.array([score.kpis[kpi] for score in other])
    return interval(100 * (after - before) / before.mean(), [score.twin for score in first])


def row(name, first, other):
    spans = {kpi: change(first, other, kpi) for kpi in ("energy_kwh", "user_throughput_mbps", "user_p5_mbps")}
    return {"": name} | {kpi: f"{s.mean:+.2f} ± {s.high - s.mean:.2f} %" for kpi, s in spans.items()}


def best_timer(scenario, tuned, played):
    """It is chosen in hindsight, on the very seeds that score it, at the harm that the tuned rule did."""
    as_is, rule = tuned.comparison.scores.values()
    cells = open_local(scenario, role="sleep").network.cells
    carriers = dict.fromkeys([*tuned.candidate.sort_values("order")["carrier"], *(c.carrier for c in cells)])
    steps = [[cells[c] for c in own] for own in ladder(cells, carriers, Sleep().least_width) if own.size]
    names = [[cell.name for cell in step] for step in steps]
    always = [with_timers(scenario, [(own, 0, STEPS) for own in names[: n + 1]]) for n in range(len(names))]
    harm = 1 / (1 + change(as_is, rule, "user_throughput_mbps").mean / 100) - 1
    windows = best_windows([by_time_of_day(own) for own in (as_is, *map(played, always))], max(harm, 0))
    for step, (first, count) in zip(steps, windows, strict=True):
        print(f"The timer: {step[0].carrier} from {first * STEP_MIN / 60} h, for {count * STEP_MIN / 60} h")
    return with_timers(scenario, [(own, *window) for own, window in zip(names, windows, strict=True)])


def study(source, given, out, workers):
    overrides, search = [f"energy.model={given.models[0]}", f"output.interval={STEP_MIN}min"], []
    if source == "city-5g":
        overrides, search = [*overrides, "start=2024-03-06T00:00:00"], ["start=2024-03-04T00:00:00"]
    scenario = load_scenario(source, [*overrides, *given.set])
    seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + given.seeds)
    tuned = lab.tune(
        scenario,
        controller="sleep",
        out=out,
        seeds=seeds,
        runs=given.runs,
        search_overrides=search,
        jobs=workers,
    )
    print(tuned.verdict, flush=True)
    seeds = tuned.comparison.runs["seed"].unique().tolist()

    def played(own, controllers=()):
        return score_arms([Arm("", own, controllers)], seeds, workers, "Scoring", periods=True)[""]

    arms = {"as is": (scenario, []), "the rule, tuned": (scenario, [f"{out},candidate=true"])}
    if not given.alone:
        arms["the rule, as shipped"] = scenario, ["sleep"]
        arms["the best timer"] = best_timer(scenario, tuned, played), []
    scores = dict(zip(arms, tuned.comparison.scores.values(), strict=False))
    for model in given.models:
        for name, (own, controllers) in arms.items():
            if name not in scores:
                scores[name] = played(load_scenario(own, [f"energy.model={model}"]), controllers)
        rows = [row(name, scores["as is"], scores[name]) for name in list(arms)[1:]]
        if not given.alone:
            rows.append(
                row("the tuned rule, from the timer", scores["the best timer"], scores["the rule, tuned"])
            )
        print(f"\n{model}\n{pd.DataFrame(rows).to_string(index=False)}", flush=True)
        scores = {}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="city-5g")
    parser.add_argument(
        "--models", nargs="+", default=["measured", "38864"], help="It is tuned under the first."
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--runs", type=int, help="For the search.")
    parser.add_argument("--alone", action="store_true", help="Leave out the rivals.")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, help="Keep the folders here.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as spare, lab.Workers(given.jobs) as workers:
        out, source = given.out or Path(spare), given.source
        if Path(source).suffix not in ("", ".toml"):
            lab.calibrate(source, out=out / "fit")
            source = out / "fit" / "scenario.toml"
        study(source, given, out / "sleep", workers)
