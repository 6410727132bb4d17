"""The load-balancing thesis (Feriani, 2021): Tables 3.3 and 3.4, and Figures 3.6 to 3.12."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.bridge.objectives import THROUGHPUT
from celltwin.common.seeds import CHOOSING_SEEDS, FIRST_TEST_SEED
from celltwin.common.times import HOUR_MS
from celltwin.controllers.balancing.fronts import hypervolume, non_dominated
from celltwin.controllers.balancing.policy import Policies
from celltwin.controllers.balancing.settings import FinetuneSettings
from celltwin.controllers.catalogue import make_controllers
from celltwin.lab.learning.training import WINDOW, train
from celltwin.lab.learning.work import CURVE
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.reports.balancing import write_balancing_report
from celltwin.lab.reproductions.jobs import Job, do_jobs
from celltwin.lab.runs.running import run
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.comparing import confirm
from celltwin.lab.studies.statistics import interval
from celltwin.lab.studies.sweeping import sweep
from celltwin.lab.tuning.constants import search_freely
from celltwin.twin.loader import load_scenario
from celltwin.twin.scenario import Scenario

SHARES = {"macro-high": 1.0, "macro-low": 0.25}
"""Of the thesis' training budget."""
THESIS = {
    "macro-low": {
        "table": {
            "none": (5.10, 4.19),
            "rule": (5.40, 4.34),
            "adaptive": (5.43, 4.05),
            "memo": (5.92, 3.53),
            "memo-pd": (6.01, 3.56),
        },
        "hypervolume": {"memo-pd": 0.92, "memo": 0.82, "ra": 0.76, "rs": 0.67, "pfa": 0.75},
    },
    "macro-high": {
        "table": {
            "none": (1.73, 5.89),
            "rule": (1.80, 4.48),
            "adaptive": (1.95, 4.33),
            "memo": (2.35, 3.90),
            "memo-pd": (2.39, 3.74),
        },
        "hypervolume": {"memo-pd": 2.09, "memo": 1.67, "ra": 1.53, "rs": 1.65, "pfa": 1.63},
    },
}
_RULES, _META, _POPULATIONS = ("none", "rule", "adaptive"), ("memo", "memo-pd"), ("ra", "rs", "pfa")
_TUNED = ("t_min_mbps", "t_min_mbps=1,t_std_mbps=0.5", "t_min_mbps=1,t_std_mbps=2")
_SHOWN = ("t_min_mbps", "t_std_mbps", "user_p5_mbps", "link_failures", "ping_pongs")
_TUNING_RUNS = 4800


def scalarised(points: Any, weight: Any) -> Any:
    """The thesis' reward for points (T_min, -T_std), with this weight on the first."""
    return weight * points[..., 0] / 4.9 + (1 - weight) / (2.4 * (1 - points[..., 1]))


class Study:
    report = staticmethod(write_balancing_report)

    def __init__(self, budget: float, seeds: int | None, trace: None, overrides: list[str]) -> None:
        self._budget, self._seeds = (
            budget,
            range(FIRST_TEST_SEED, FIRST_TEST_SEED + (seeds or (20 if budget >= 0.1 else 3))),
        )
        self._weights = np.linspace(0, 1, 11 if budget >= 0.1 else 3).round(2)
        self._scenarios = {name: load_scenario(name, ["focus=controlled", *overrides]) for name in SHARES}

    def carry_out(self, work: Path, workers: Workers) -> dict[str, Any]:
        for stage in (self._training, self._fine_tuning):
            do_jobs(
                [job for name in SHARES for job in stage(name, work / name, workers)], workers, "Training"
            )
        about = {
            "window": WINDOW,
            "shares": SHARES,
            "choosing_seeds": CHOOSING_SEEDS,
            "test_seeds": self._seeds,
        }
        scored = {name: self._score(name, work / name, workers) for name in SHARES}
        return about | {"preferences": self._weights, "scenarios": scored}

    def _common(self, name: str) -> dict[str, Any]:
        return {"scenario": self._scenarios[name], "budget": self._budget * SHARES[name], "jobs": 1}

    def _training(self, name: str, work: Path, workers: Workers) -> list[Job]:
        methods = ("conditioned", *_META, *_POPULATIONS)
        jobs = [Job(work / method, train, self._common(name) | {"method": method}) for method in methods]
        tuning = {
            "scenario": self._scenarios[name],
            "runs": _TUNING_RUNS * self._budget * SHARES[name],
            "search_overrides": {"training_window": "2min"},
        }
        return jobs + [
            Job(work / f"tuned-{n}", search_freely, tuning | {"objective": o}) for n, o in enumerate(_TUNED)
        ]

    def _stages(self, name: str) -> list[int]:
        """The numbers of fine-tuning steps after which fronts are scored."""
        steps = max(1, round(FinetuneSettings().iterations * self._budget * SHARES[name]))
        return sorted({1, max(steps // 3, 1), steps})

    def _fine_tuning(self, name: str, work: Path, workers: Workers) -> list[Job]:
        options = self._common(name) | {"method": "finetune", "preferences": self._weights.tolist()}
        options["keep_after"] = self._stages(name)[:-1]
        jobs = [Job(work / f"{m}-tuned", train, options | {"start": workers.ship(work / m)}) for m in _META]
        return [*jobs, Job(work / "scratch", train, options)]

    def _candidates(self, work: Path) -> dict[str, list[str]]:
        def at_each_weight(folder: Path) -> list[str]:
            return [f"{folder},preference={weight}" for weight in self._weights]

        names = {method: at_each_weight(work / f"{method}-tuned") for method in _META}
        names |= {method: at_each_weight(work / method) for method in ("scratch", "conditioned")}
        for method in _POPULATIONS:
            names[method] = [
                f"{work / method},member={n}" for n in range(len(Policies.load(work / method)[0]))
            ]
        return names | {"tuned": [str(work / f"tuned-{n}") for n in range(len(_TUNED))]}

    def _score(self, name: str, work: Path, workers: Workers) -> dict[str, Any]:
        scenario, candidates, stages = self._scenarios[name], self._candidates(work), self._stages(name)

        def runs(controllers: Sequence[str], seeds: Sequence[int]) -> pd.DataFrame:
            table = sweep(
                scenario,
                controllers=list(dict.fromkeys(controllers)),
                seeds=seeds,
                out=work / "scores",
                jobs=workers,
            )
            for error in table["error"].dropna():
                raise RuntimeError(error)
            return table.set_index("controller")

        def points(table: pd.DataFrame, controllers: Sequence[str]) -> Any:
            return table.groupby(level=0)[list(_SHOWN[:2])].mean().loc[list(controllers)].to_numpy() * [1, -1]

        early = {
            (method, steps): [one.replace("-tuned,", f"-tuned/after-{steps},") for one in candidates[method]]
            for method in _META
            for steps in stages[:-1]
        }
        early |= {(method, 0): [str(work / method)] for method in _META}
        early |= {(method, stages[-1]): candidates[method] for method in _META}
        chosen_on = runs(
            [*_RULES, *(n for own in (*candidates.values(), *early.values()) for n in own)], CHOOSING_SEEDS
        )
        fronts = {m: [own[i] for i in non_dominated(points(chosen_on, own))] for m, own in candidates.items()}
        best = {rule: rule for rule in _RULES}
        best |= {m: own[scalarised(points(chosen_on, own), 0.5).argmax()] for m, own in fronts.items()}
        tested = runs([*_RULES, *(one for own in fronts.values() for one in own)], self._seeds)

        def volumes(own: Sequence[str]) -> dict[str, float]:
            by_seed = [hypervolume(points(t, own), points(t, ["none"])[0]) for _, t in tested.groupby("seed")]
            return vars(interval(by_seed)) | {
                "of_means": hypervolume(points(tested, own), points(tested, ["none"])[0])
            }

        reference, rule = points(chosen_on, ["none"])[0], points(chosen_on, ["rule"])
        each = {m: points(chosen_on, candidates[m]) for m in (*_META, "scratch", "conditioned")}
        rewards = {m: scalarised(own, self._weights) for m, own in each.items()}
        gains = {
            m: {
                "t_min": own[:, 0] / rule[0, 0] - 1,
                "t_std": own[:, 1] / rule[0, 1] - 1,
                "reward": rewards[m] / scalarised(rule, self._weights) - 1,
            }
            for m, own in each.items()
        }
        traffic = _traffic(scenario)
        arms = [Arm(method, scenario, [best[method]]) for method in (*_RULES, *_META, "conditioned", "tuned")]
        by_time = pd.DataFrame(
            {"offered_mb": traffic["offered_mb"]}, pd.DatetimeIndex(traffic["time"], name="time")
        )
        span_ms = round(HOUR_MS * min(1, 4 * self._budget) / 1000) * 1000 or 1000
        return {
            "table": {
                m: {kpi: vars(interval(tested.loc[[one], kpi])) for kpi in _SHOWN} for m, one in best.items()
            },
            "hypervolume": {method: volumes(own) for method, own in fronts.items()},
            "fronts": {method: points(tested, own) * [1, -1] for method, own in fronts.items()},
            "non_dominated": {
                method: len(non_dominated(points(tested, own))) for method, own in fronts.items()
            },
            "fine_tuning": {
                method: {
                    steps: hypervolume(points(chosen_on, early[method, steps]), reference)
                    for steps in (0, *stages)
                }
                for method in _META
            },
            "final_on_choosing_seeds": {
                m: hypervolume(points(chosen_on, own), reference) for m, own in candidates.items()
            },
            "gains_over_rule": gains,
            "wins": {
                f"{a} over {b}": int((rewards[a] > rewards[b]).sum())
                for a, b in (("memo-pd", "memo"), ("memo", "scratch"), ("conditioned", "memo-pd"))
            },
            "training": {path.parent.name: _effort(path) for path in sorted(work.glob(f"*/{CURVE}"))},
            "traffic": traffic,
            "tti": confirm(arms, self._seeds[:5], by_time, "t_min_mbps", workers, span_ms),
            "thesis": THESIS[name],
        }


def _effort(path: Path) -> dict[str, float]:
    curve = pd.read_csv(path)
    return {"steps": int(curve["steps"].sum()), "wall_s": float(curve["wall_s"].iloc[-1])}


def _traffic(scenario: Scenario) -> dict[str, Any]:
    """Each hour of each controlled cell, under Rule LB."""
    cells = run(scenario, make_controllers("rule"), overrides={"output.interval": "1h"}).cells
    columns = ("active_users", THROUGHPUT, "prb_utilisation")
    by_cell = {
        name: cells.pivot(index="time", columns="cell", values=name).to_dict("list") for name in columns
    }
    offered = cells.groupby("time")["offered_mb"].sum()
    return by_cell | {"time": [str(time) for time in offered.index], "offered_mb": offered.tolist()}
