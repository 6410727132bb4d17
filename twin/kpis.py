"""A run's key figures, from the end of its warm-up."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from celltwin.common.arrays import Array
from celltwin.common.spread import BALANCE_COUNTERS, balance
from celltwin.twin.counters import COUNTERS, Meter
from celltwin.twin.kernels import state
from celltwin.twin.no_service import likely_cause

if TYPE_CHECKING:
    from celltwin.twin.engine import Twin


@dataclass(frozen=True)
class Kpi:
    meaning: str
    better: int
    """1 if higher is better, -1 if lower is, and 0 if neither."""


KPIS = {
    "t_min_mbps": Kpi(
        "The lowest user throughput among the controlled cells that are on and awake, where an idle cell "
        "counts as 0 and one that was only a secondary cell is left out, "
        "averaged over the control periods in which any is on",
        1,
    ),
    "t_std_mbps": Kpi("The standard deviation of the same, likewise", -1),
    "user_throughput_mbps": Kpi("Users' bits over the time they had data waiting", 1),
    "user_p5_mbps": Kpi(
        "The 5th percentile over UEs of their own throughput, set-up and outages included", 1
    ),
    "spectral_efficiency": Kpi("Delivered bit/s/Hz, averaged over cells", 1),
    "prb_utilisation": Kpi("The share of resource blocks in use, averaged over cells", -1),
    "dl_volume_mb": Kpi("Delivered, IoT included", 1),
    "offered_mb": Kpi("Asked for", 0),
    "dropped_mb": Kpi("Given up when patience ended", -1),
    "iot_volume_mb": Kpi("Delivered to IoT devices", 1),
    "handovers": Kpi("Completed handovers", -1),
    "ping_pongs": Kpi("Handovers straight back to the cell before", -1),
    "link_failures": Kpi("Radio link and handover failures", -1),
    "reselections": Kpi("Idle reselections", -1),
    "energy_kwh": Kpi("Drawn by the cells", -1),
    "coverage": Kpi("The share of UE time with service", 1),
    "unserved_mb": Kpi(
        "Stranded on a UE with no service, dropped when patience ended, or given up by video",
        -1,
    ),
}
LEAST_COVERAGE, MOST_DROPPED = 0.95, 0.2
_THROUGHPUT, _MEANS = "user_throughput_mbps", ("spectral_efficiency", "prb_utilisation")


class Tally(NamedTuple):
    due_ms: int
    first: tuple[Array, Array] | None = None
    """The cells' totals and the UEs' readings when the warm-up ended."""
    mark: Array | None = None
    periods: int = 0
    t_min_mbps: float = 0.0
    t_std_mbps: float = 0.0


class Scorer:
    """Call `look` at `tally.due_ms`. All of its state is `tally`, so it can be put back."""

    def __init__(self, twin: "Twin") -> None:
        self._twin, resolved = twin, twin.resolved
        self._names = ["active_users", "backed_off_mb", *(name for name in KPIS if name in COUNTERS)]
        self._all = Meter(twin, np.flatnonzero(resolved.simulated), self._names)
        self._controlled = Meter(twin, resolved.controlled, BALANCE_COUNTERS)
        self.tally = Tally(twin.simulated_ms(twin.scenario.warm_up_ms))
        if self.tally.due_ms <= twin.now:
            self.look()

    def look(self) -> None:
        twin, totals = self._twin, self._controlled.totals()
        due_ms = twin.next_multiple_ms(twin.resolved.period_ms)
        if self.tally.first is None:
            # What is offered at time zero belongs to the run.
            self.tally = Tally(due_ms, (self._all.totals() * (twin.now > 0), twin.ue_readings()), totals)
        else:
            self.tally = self._with_period(totals, due_ms)

    def _with_period(self, totals: Array, due_ms: int = 0) -> Tally:
        tally, change = self.tally, totals - self.tally.mark
        t_min_mbps, t_std_mbps = balance(*self._controlled.values(change, 0.0).tolist())
        if not change[0, state.ELAPSED_MS] or math.isinf(t_std_mbps):
            return tally._replace(due_ms=due_ms, mark=totals)
        sums = tally.periods + 1, tally.t_min_mbps + t_min_mbps, tally.t_std_mbps + t_std_mbps
        return Tally(due_ms, tally.first, totals, *sums)

    def kpis(self) -> dict[str, float]:
        """Up to now. A throughput is 0 if nobody wanted anything. Inside the warm-up all are NaN.

        So are T_min and T_std if no controlled cell was on.
        """
        twin = self._twin
        if self.tally.first is None:
            return dict.fromkeys(KPIS, math.nan)
        tally, (totals, ues) = self._with_period(self._controlled.totals()), self.tally.first
        change, now = self._all.totals() - totals, twin.ue_readings()
        by_cell = dict(zip(self._names, self._all.values(change, 0.0), strict=True))
        values = {name: row.mean() if name in _MEANS else row.sum() for name, row in by_cell.items()}
        values[_THROUGHPUT] = by_cell[_THROUGHPUT] @ by_cell["active_users"] / (values["active_users"] or 1)
        waited_ms = now["waited_ms"] - ues["waited_ms"]
        users = (waited_ms > 0) & (twin.memory["ue"]["traffic"] != state.IOT)
        own_mbps = (now["seen_bits"] - ues["seen_bits"])[users] / waited_ms[users] / 1000
        values["user_p5_mbps"] = np.percentile(own_mbps, 5) if users.any() else 0
        covered_ms, uncovered_ms, stranded_bits = (
            (now[name] - ues[name]).sum(dtype=float)
            for name in ("covered_ms", "uncovered_ms", "stranded_bits")
        )
        values["coverage"] = 1 - uncovered_ms / (covered_ms + uncovered_ms or 1)
        values["unserved_mb"] = values["dropped_mb"] + values["backed_off_mb"] + max(stranded_bits, 0) / 8e6
        values["t_min_mbps"] = tally.t_min_mbps / (tally.periods or math.nan)
        values["t_std_mbps"] = tally.t_std_mbps / (tally.periods or math.nan)
        return {name: float(values[name]) for name in KPIS}

    def warnings(self) -> list[str]:
        """What a reader must know before any KPI."""
        kpis, warnings = self.kpis(), []
        if kpis["coverage"] < LEAST_COVERAGE:
            warnings.append(
                f"UEs had no service for {1 - kpis['coverage']:.0%} of their time, and the throughputs are "
                f"mostly those of the rest. {likely_cause(self._twin)}"
            )
        # What was offered in the warm-up may be dropped after it.
        dropped = kpis["dropped_mb"] / (max(kpis["offered_mb"], kpis["dropped_mb"]) or 1)
        if dropped > MOST_DROPPED + 1 - kpis["coverage"]:
            warnings.append(
                f"{dropped:.0%} of the offered traffic was dropped, so the network is overloaded. If that is "
                "not meant, check demand.scale, offered_mbps and the units of any trace."
            )
        return warnings
