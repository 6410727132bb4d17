"""Whether to act on what a search found. It is decided on the whole network, and on seeds of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from celltwin.lab.output.console import as_text
from celltwin.lab.output.folders import write_json
from celltwin.lab.studies import statistics as stats
from celltwin.lab.studies.arms import Arm, what_differs
from celltwin.lab.studies.comparing import differences, notes_on_fit, runs_table, scope_of
from celltwin.lab.studies.comparison import Comparison
from celltwin.lab.studies.doubts import Touch
from celltwin.lab.studies.trial import Score
from celltwin.lab.tuning.aims import OF_OTHERS, Aims, Kpis
from celltwin.twin.resolved import resolve_scenario

FORMAT, VERSION, SUMMARY = "celltwin-tuning", 1, "tuning.json"
KEEP = "Keep the present settings"


@dataclass(frozen=True)
class Tuned:
    folder: Path
    """Pass it as a controller. Unless the gain is `confirmed`, it changes nothing."""
    changes: pd.DataFrame
    """What to do. It is empty unless the gain is `confirmed`."""
    differences: pd.DataFrame
    """Of the `candidate` from the scenario as it is: on the whole network, and seeds that no search met."""
    what_differs: pd.DataFrame
    """From the scenario as it is, in the tuned arm and in the search."""
    warnings: list[str]
    verdict: str
    confirmed: bool
    candidate: pd.DataFrame
    """What the search found, confirmed or not."""
    comparison: Comparison
    """Of the arms "as is" and "tuned", with their runs, guards and scores."""

    def write_summary(self, folder: Path, **more: Any) -> None:
        runs = self.comparison.runs
        content = {"format": FORMAT, "version": VERSION, "warnings": self.warnings, "verdict": self.verdict}
        content |= {"confirmed": self.confirmed, "seeds": runs["seed"].unique().tolist()}
        tables = {"what_differs": self.what_differs, "changes": self.changes, "candidate": self.candidate}
        tables |= {"differences": self.differences, "guards": self.comparison.guards, "runs": runs}
        records = {name: table.to_dict("records") for name, table in tables.items()}
        write_json(folder / SUMMARY, content | more | records)


def _figures(score: Score, controlled: list[str]) -> Kpis:
    others = score.cell_sums.drop(index=controlled)
    return score.kpis | {OF_OTHERS: others["user_mbit"].sum() / (others["active_users"].sum() or math.nan)}


class LastWord:
    """On the second of `arms`, from both arms' scores by cell."""

    def __init__(
        self, aims: Aims, arms: Sequence[Arm], scores: dict[str, list[Score]], seeds: Sequence[int]
    ) -> None:
        self._aims, self._arms, resolved = aims, arms, resolve_scenario(arms[0].scenario)
        controlled = [resolved.layout.cell_names[c] for c in resolved.controlled]
        first, other = ([_figures(score, controlled) for score in own] for own in scores.values())
        self._before, self._after = pd.DataFrame(first), pd.DataFrame(other)
        twins = self._twins = [score.twin for score in scores[arms[0].name]]
        # Sums in another order are no gain.
        pairs = zip(map(aims.value, first), map(aims.value, other), strict=True)
        self._gain = stats.interval(
            [0 if math.isclose(a, b, rel_tol=1e-12) else b - a for a, b in pairs], twins
        )
        self._broken = [limit for limit in aims.limits if limit.broken(first, other, twins)]
        judged = [
            (arms[1].name, guard.text, guard.judge(self._before[guard.kpi], self._after[guard.kpi], twins))
            for guard in aims.guards
        ]
        runs = runs_table(scores, seeds)
        self.comparison = Comparison(
            "",
            differences(runs).drop(columns="seeds_saved"),
            runs,
            pd.DataFrame(judged, columns=["arm", "guard", "verdict"]),
            what_differs(arms),
            scores=scores,
            arms=arms,
        )
        self.objections = self._objections()
        """Why not to act, if there is a reason."""

    def used(self) -> float:
        """The largest share of an allowed harm that cannot be ruled out."""
        return self._aims.used(self._before.to_dict("records"), self._after.to_dict("records"), self._twins)

    def change(self, kpi: str) -> stats.Interval:
        return stats.interval(self._after[kpi] - self._before[kpi], self._twins)

    def before(self, kpi: str) -> float:
        return stats.interval(self._before[kpi], self._twins).mean

    def from_to(self, kpi: str) -> str:
        before, change = self.before(kpi), self.change(kpi)
        spread = f" (95 % interval of the change {change.low:+.3g} to {change.high:+.3g})"
        text = f"{kpi} from {as_text(before)} to {as_text(before + change.mean)}"
        return text + spread * math.isfinite(change.low)

    def _objections(self) -> list[str]:
        gain, reasons = self._gain, []
        if math.isnan(gain.mean):
            reasons.append("a run had every controlled cell off")
        elif len(self._twins) == 1:
            reasons.append("one seed can confirm nothing")
        elif not gain.low > 0:
            reasons.append("the result is worse" if gain.high < 0 else "no gain is confirmed")
        for _, text, verdict in self.comparison.guards.itertuples(index=False):
            if verdict != stats.PASS:
                reasons.append(
                    f"the guard {text} {'fails' if verdict == stats.FAIL else 'is not shown to hold'}"
                )
        return reasons + [f"the harm is too great, with {self.from_to(one.kpi)}" for one in self._broken]

    def harms(self) -> pd.DataFrame:
        """Each guard and limit, with what happened to its KPI."""
        guards = zip(self._aims.guards, self.comparison.guards["verdict"], strict=True)
        rows = [(guard.text, guard.kpi, verdict) for guard, verdict in guards]
        rows += [
            (limit.text, limit.kpi, stats.FAIL if limit in self._broken else "not shown to be broken")
            for limit in self._aims.limits
            if not math.isnan(self.before(limit.kpi))
        ]
        return pd.DataFrame(
            [
                (text, self.before(kpi), self.before(kpi) + self.change(kpi).mean, end)
                for text, kpi, end in rows
            ],
            columns=["limit", "before", "after", "verdict"],
        )

    def verdict(self, advice: str, effect: str, touched: Sequence[Touch], notes: Sequence[str] = ()) -> str:
        """`advice` is given only if nothing speaks against it. `effect` says what was measured."""
        table, aims, seeds = self.comparison.differences, self._aims, len(self._twins)
        lead = f"{KEEP}: {'; '.join(self.objections)}." if self.objections else advice
        parts = [lead, f"On the whole network and {seeds} fresh seed{'s' * (seeds > 1)}, {effect}."]
        if not self.objections:
            worse = table["kpi"][table["verdict"] == stats.WORSE]
            parts += ["All guards pass."] * bool(aims.guards)
            parts += [f"These get worse: {', '.join(worse)}."] * bool(len(worse))
        parts += [*notes, *notes_on_fit(self._arms, self.comparison.scores, table, aims.kpi, touched)]
        parts += [*scope_of(aims.weights, self._arms), *self._arms[0].scenario.caveats]
        self.comparison.verdict = " ".join(parts)
        return self.comparison.verdict
