"""The result of an outage study, and its verdict in words."""

import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from celltwin.common.errors import some
from celltwin.lab.outages import losses
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.statistics import BETTER, WORSE
from celltwin.lab.tuning.last_word import KEEP, Tuned
from celltwin.twin.replay import start_of
from celltwin.twin.units import format_span

TRAFFIC, CHANGES, SCENARIO, SUMMARY = FILES = "traffic.csv", "changes.csv", "scenario.toml", "outage.json"
_LEAST_KM2 = 0.01
_RECOVERED = {
    losses.UNSERVED: "unserved volume",
    losses.UNCOVERED_USERS: "users' lost service",
    losses.UNCOVERED_KM2: "lost area",
    losses.LOCAL_MBPS: "lost throughput",
}


@dataclass(frozen=True)
class Outage:
    name: str
    """Of what fails, as it was given."""
    failed: list[str]
    neighbours: list[str]
    traffic: pd.DataFrame
    """A row for each failed cell, and each that takes a part of their traffic or becomes overloaded."""
    effects: pd.DataFrame
    """A row for each measure, before, in the outage, and with any `changes`."""
    users: float
    """How many the failed cells had, on average."""
    notes: list[str]
    """What the verdict rests on."""
    warnings: list[str]
    folder: Path | None
    tuned: Tuned | None = field(repr=False)
    arms: list[Arm] = field(repr=False)

    @property
    def confirmed(self) -> bool:
        return bool(self.tuned and self.tuned.confirmed)

    @property
    def changes(self) -> pd.DataFrame:
        """What to do. It is empty unless the gain is `confirmed`."""
        blank = pd.DataFrame(columns=["cell", "parameter", "old", "new", "old_assumed"])
        return self.tuned.changes if self.tuned else blank

    @property
    def begins(self) -> datetime:
        scenario = self.arms[0].scenario
        return start_of(scenario) + timedelta(milliseconds=scenario.warm_up_ms)

    @property
    def duration(self) -> str:
        return format_span(self.arms[0].scenario.duration_ms - self.arms[0].scenario.warm_up_ms)

    @property
    def verdict(self) -> str:
        return " ".join([self._takers(), self._cost(), self.advice, *self.notes])

    def _effect(self, measure: str) -> Any:
        return self.effects.set_index("measure").loc[measure]

    def _takers(self) -> str:
        down = self.traffic["state"] == "failed"
        carried_mb, count = self.traffic["before_mb"][down].sum(), len(self.failed)
        text = (
            f"{self.name} ({count} cell{'s' * (count > 1)}) carries {_round(carried_mb)} MB in the "
            f"{self.duration} from {self.begins:%a %Y-%m-%d %H:%M}."
        )
        by_site = self.traffic[~down].groupby("site")[["asked_mb", "carried_mb"]].sum().max(axis=1)
        shares = by_site.nlargest(3) / (max(carried_mb, -self.traffic["asked_mb"][down].sum()) or math.inf)
        shares /= max(shares.sum(), 1)  # With aggregation, two cells may count the same bits.
        if takers := [f"{share:.0%} to {site}" for site, share in shares.items() if share >= 0.01]:
            text += f" If it fails, its traffic goes {', '.join(takers)}."
        elif carried_mb:
            text += " If it fails, no other site takes any of that."
        over = list(self.traffic["cell"][self.traffic["state"] == "overloaded"])
        limit = f"{losses.OVERLOAD:.0%} PRB use"
        return text + (
            f" It takes {some(over, 4)} over {limit}." if over else f" No cell newly passes {limit}."
        )

    def _cost(self) -> str:
        rate, users, area, volume = map(
            self._effect, (losses.LOCAL_MBPS, losses.UNCOVERED_USERS, losses.UNCOVERED_KM2, losses.UNSERVED)
        )
        text = (
            f"User throughput nearby goes from {_round(rate['before'])} to {_round(rate['outage'])} Mbit/s."
        )
        if rate["verdict"] == BETTER:
            text += " That is a gain, so check whether the site table has cells that cover the same ground."
        if users["change"] > 0 or area["change"] > 0:
            lost = _round(area["change"]) if area["change"] >= _LEAST_KM2 else f"under {_LEAST_KM2}"
            share = max(users["change"], 0) / (self.users or math.inf)
            text += f" Service is lost on {lost} km², and for {share:.1%} of its users' time."
        else:
            text += " No place or user loses service."
        if volume["change"] > 0:
            doubt = "" if volume["verdict"] == WORSE else ", though that may be chance"
            text += f" {_round(volume['change'])} MB more go unserved{doubt}."
        return text

    def _gain(self) -> str:
        table = self.effects[self.effects["gain_verdict"] == BETTER]
        gains = [
            f"{row.measure} from {_round(row.outage)} to {_round(row.compensated)}"
            for row in table.itertuples()
        ]
        return f"that takes {' and '.join(gains)}." if gains else "the gain is confirmed."

    @property
    def advice(self) -> str:
        if not self.tuned:
            return (
                "No compensation was sought." if self.neighbours else f"{KEEP}: no neighbour takes traffic."
            )
        if not self.confirmed:
            return self.tuned.verdict.partition(". ")[0] + "."
        shares = [
            f"{row['recovered']:.0%} of the {words}"
            for words, row in ((words, self._effect(name)) for name, words in _RECOVERED.items())
            if row["gain_verdict"] == BETTER and row["recovered"] > 0 and abs(row["change"]) >= _LEAST_KM2
        ]
        count, table = len(self.changes), self.effects.set_index("measure")
        worse = [
            losses.MEASURES[name].partition(" (")[0] for name in table.index[table["gain_verdict"] == WORSE]
        ]
        return (
            f"Make the {count} change{'s' * (count > 1)} in {CHANGES}: on fresh seeds and the whole network, "
            + (f"that recovers {' and '.join(shares)}." if shares else self._gain())
            + f" It makes these worse: {'; '.join(worse)}." * bool(worse)
            + " This rests on present values that were assumed." * bool(self.changes["old_assumed"].any())
        )


def _round(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
