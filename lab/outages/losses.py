"""What an outage costs: who takes its traffic, and what users and places lose."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from celltwin.common.errors import InputError, some
from celltwin.lab.studies import statistics as stats
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.by_cell import SENT, THROUGHPUT, cell_differences
from celltwin.lab.studies.trial import Score
from celltwin.twin.plausible import plausible_twin
from celltwin.twin.population import Population
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.survey import Radio, grid_around, strongest

AS_IS, OUTAGE, COMPENSATED = "as is", "outage", "compensated"
OVERLOAD, WEAK_DBM = 0.8, -110
LOCAL_MBPS, UNCOVERED_USERS, UNSERVED = "local_throughput_mbps", "users_without_service", "unserved_mb"
UNCOVERED_KM2, WEAK_KM2, OVERLOADED = "no_service_km2", "weak_signal_km2", "overloaded_cells"
MEASURES = {
    LOCAL_MBPS: "User throughput in the failed cells and their neighbours (Mbit/s)",
    THROUGHPUT: "User throughput in the whole network (Mbit/s)",
    "user_p5_mbps": "Throughput of the slowest 5 % of users (Mbit/s)",
    OVERLOADED: f"Cells over {100 * OVERLOAD:.0f} % PRB use",
    UNSERVED: "Unserved volume (MB)",
    UNCOVERED_USERS: "Users without service, on average",
    UNCOVERED_KM2: "Area nearby without service (km²)",
    WEAK_KM2: f"Area nearby under {WEAK_DBM} dBm on every carrier (km²)",
    "link_failures": "Link failures",
}
_SIDE_PIXELS = 100
_LEAST_SHARE = 0.005


def radio_of(scenario: Scenario) -> Radio:
    """When its warm-up ends."""
    return Radio.at(resolve_scenario(scenario), scenario.warm_up_ms)


def check_down(scores: Sequence[Score], failed: list[str]) -> None:
    shares = sum(score.cells.loc[failed, "on_share"].to_numpy() for score in scores)
    if back := [failed[n] for n in np.flatnonzero(shares)]:
        raise InputError(
            f"--cells: the scenario's own keys or controllers switch on {some(back)}. Take that out."
        )


def traffic_table(
    arms: Sequence[Arm], scores: Mapping[str, Sequence[Score]], failed: Sequence[str]
) -> pd.DataFrame:
    """The failed cells, and those that take a part of their traffic or become overloaded. Most first."""
    changes = cell_differences(arms, scores).set_index(["arm", "kpi", "cell"]).sort_index()
    kpis = "offered_mb", SENT, "prb_utilisation", THROUGHPUT
    asked, sent, load, rate = (changes.xs((OUTAGE, kpi)) for kpi in kpis)
    table = resolve_scenario(arms[0].scenario).layout.cells.set_index("cell")[["site", "carrier"]]
    table["before_mb"] = sent["first"]
    for name, own in (("asked", asked), ("carried", sent)):
        table[[f"{name}_mb", f"{name}_low_mb", f"{name}_high_mb"]] = own[["difference", "low", "high"]]
    moved_mb = max(own.loc[list(failed), "first"].sum() for own in (asked, sent))
    # A full cell carries no more however many come to it, and nothing is asked of a secondary one.
    table["share"] = table[["asked_mb", "carried_mb"]].max(axis=1) / (moved_mb or math.nan)
    for name, own in (("prb", load), ("mbps", rate)):
        table[[f"{name}_before", f"{name}_outage"]] = own[["first", "mean"]]
    if len(arms) > 2:
        table["prb_compensated"] = changes.xs((COMPENSATED, "prb_utilisation"))["mean"]
    over, down = table["prb_outage"] > OVERLOAD, table.index.isin(failed)
    states = {
        "failed": down,
        "overloaded before": over & (table["prb_before"] > OVERLOAD),
        "overloaded": over,
    }
    table["state"] = np.select(list(states.values()), list(states), "")
    table = table[down | (table["share"] >= _LEAST_SHARE) | (table["state"] == "overloaded")]
    return table.sort_values("share", ascending=False, kind="stable").reset_index()


class Gauge:
    """Takes the `MEASURES` of any run of a network in which some cells fail."""

    def __init__(self, scenario: Scenario, failed: list[str], neighbours: list[str]) -> None:
        radio, self._local = radio_of(scenario), [*failed, *neighbours]
        self.users = len(Population(radio.resolved).names)
        self._grid_m, layout = grid_around([radio], failed, _SIDE_PIXELS), radio.resolved.layout
        # Only places that belong to a sector count. The rest of the map may be open sea.
        self._inhabited = np.zeros(self._grid_m.shape, bool)
        middle_m, reach_m = self._grid_m.mean(), abs(layout.sector_reach_m)
        for s in np.flatnonzero(
            abs(layout.sector_m - middle_m) - reach_m < abs(self._grid_m[0, 0] - middle_m)
        ):
            self._inhabited |= abs(self._grid_m - layout.sector_m[s]) <= reach_m[s]

    def _areas(self, scenario: Scenario) -> dict[str, float]:
        best = strongest(radio_of(scenario).survey(self._grid_m))
        pixel_km2 = abs(self._grid_m[0, 1] - self._grid_m[0, 0]) ** 2 / 1e6
        places = {UNCOVERED_KM2: best.cell < 0, WEAK_KM2: best.rsrp_dbm < WEAK_DBM}
        return {name: pixel_km2 * own[self._inhabited].sum() for name, own in places.items()}

    def of(self, scenario: Scenario, scores: Sequence[Score]) -> pd.DataFrame:
        """A row for each run."""
        twins = {score.twin for score in scores}
        areas = {n: self._areas(plausible_twin(scenario, n) if n else scenario) for n in twins}
        rows = []
        for score in scores:
            local = score.cells.loc[self._local]
            own = {
                LOCAL_MBPS: local["user_mbit"].sum() / (local["busy_s"].sum() or math.inf),
                OVERLOADED: (score.cells["prb_utilisation"] > OVERLOAD).sum(),
                UNCOVERED_USERS: (1 - score.kpis["coverage"]) * self.users,
            }
            rows.append(score.kpis | areas[score.twin] | own)
        return pd.DataFrame(rows, dtype=float)[list(MEASURES)]


def effects_table(measured: Mapping[str, pd.DataFrame], twins: Sequence[int]) -> pd.DataFrame:
    """A row for each measure: what the outage does to it, and then what any compensation does."""
    rows = []
    for name in MEASURES:
        before, during, *after = (own[name].to_numpy() for own in measured.values())
        loss = stats.interval(during - before, twins)
        row = {"measure": name, "before": stats.interval(before, twins).mean}
        row |= {"outage": stats.interval(during, twins).mean}
        row |= {"change": loss.mean, "low": loss.low, "high": loss.high, "verdict": _verdict(loss, name)}
        for own in after:
            gain = stats.interval(own - during, twins)
            row |= {"compensated": stats.interval(own, twins).mean, "gain": gain.mean}
            row |= {"gain_low": gain.low, "gain_high": gain.high, "gain_verdict": _verdict(gain, name)}
            # A share of a loss that may be nothing would be any number.
            row["recovered"] = -gain.mean / loss.mean + 0.0 if row["verdict"] == stats.WORSE else math.nan
        rows.append(row)
    return pd.DataFrame(rows)


def _verdict(change: stats.Interval, measure: str) -> str:
    if change.low == change.high == 0:
        return "the same"
    return stats.verdict(change, THROUGHPUT if measure.endswith("_mbps") else UNSERVED)
