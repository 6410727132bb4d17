"""A trial's figures over time and by cell."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from celltwin.common.spread import BALANCE_COUNTERS, is_counted
from celltwin.common.times import MINUTE_MS
from celltwin.lab.runs.results import interval_ms
from celltwin.twin.counters import COUNTERS, Meter
from celltwin.twin.engine import Twin
from celltwin.twin.kernels.state import ELAPSED_MS
from celltwin.twin.kpis import KPIS, Scorer

CELL_SUMS = [name for name in KPIS if name in COUNTERS and name != "user_throughput_mbps"]
"""The KPIs that are sums or means over cells."""
_MEANS = ["prb_utilisation", "spectral_efficiency"]
_MOST_TIMES = 2000
_OVER_TIME = ["offered_mb", "prb_utilisation", "user_throughput_mbps", "active_users"]
_BY_PERIOD = [*_OVER_TIME, "dl_volume_mb", "energy_kwh", "on_share"]


def cell_figures(twin: Twin, scorer: Scorer) -> pd.DataFrame:
    """Every counter of each simulated cell, over just the time that the KPIs cover."""
    meter = Meter(twin, np.flatnonzero(twin.resolved.simulated))
    change = meter.mark - (scorer.tally.first[0] if scorer.tally.first else meter.mark)
    names = pd.Index([twin.layout.cell_names[c] for c in meter.cells], name="cell")
    figures = dict(zip(meter.counters, meter.values(change), strict=True))
    figures["busy_s"] = figures["active_users"] * change[:, ELAPSED_MS] * twin.resolved.speedup / 1000
    figures["user_mbit"] = np.nan_to_num(figures["user_throughput_mbps"]) * figures["busy_s"]
    return pd.DataFrame(figures, names)


def parts_of_kpis(cells: pd.DataFrame) -> pd.DataFrame:
    """Columns that add up to the KPIs. The user throughput is `user_mbit` over `active_users`."""
    parts = cells[["active_users", *CELL_SUMS]].assign(**{name: cells[name] / len(cells) for name in _MEANS})
    return parts.assign(user_mbit=cells["user_throughput_mbps"].fillna(0) * cells["active_users"])


class Profile:
    """Sums a run's rows as they arrive. With `periods`, it keeps each cell's too."""

    def __init__(self, twin: Twin, *, periods: bool = False) -> None:
        self._twin, scenario = twin, twin.scenario
        self._controlled = [twin.layout.cell_names[c] for c in twin.resolved.controlled]
        self._first, self._warm = (
            twin.start + timedelta(milliseconds=at_ms)
            for at_ms in (scenario.output.skip_ms, scenario.warm_up_ms)
        )
        # Short periods are merged, but not beyond a minute, or the busiest stretch would be lost in them.
        step_ms = interval_ms(scenario)
        merged = max(min(scenario.duration_ms // _MOST_TIMES, MINUTE_MS) // step_ms, 1)
        self._step = timedelta(milliseconds=merged * step_ms) if merged > 1 else None
        self._by_time: list[pd.DataFrame] = []
        self._periods: list[pd.DataFrame] | None = [] if periods else None
        self._values = twin.resolved.values
        self._numbers = {name: c for c, name in enumerate(twin.layout.cell_names)}
        self.touched: set[tuple[str, str]] = set()
        """Each cell and setting that a controller moved from the scenario's value, or made a handover to."""

    def add(self, name: str, table: pa.Table) -> None:
        """A recorder's sink. Each table holds whole periods."""
        if name == "actions":
            self._note(table)
        if name != "cells":
            return
        if self._periods is not None:
            kept = table.select(["time", "cell", *_BY_PERIOD]).to_pandas()
            self._periods.append(kept[kept["time"] >= self._warm])
        wanted = list(dict.fromkeys(["time", "cell", *_OVER_TIME, *BALANCE_COUNTERS]))
        cells = table.select(wanted).to_pandas().fillna({"user_throughput_mbps": 0})
        cells["user_mbit"] = cells["user_throughput_mbps"] * cells["active_users"]
        periods = cells.groupby("time")
        counts = is_counted(*(cells[name] for name in BALANCE_COUNTERS))
        controlled = cells[cells["cell"].isin(self._controlled) & counts].groupby("time")
        sums = periods[["user_mbit", "active_users", "offered_mb"]].sum()
        sums = sums.assign(
            prb_utilisation=periods["prb_utilisation"].mean(),
            lowest_cell_mbps=controlled["user_throughput_mbps"].min(),
            periods=1,
        )
        sums["periods_on"] = sums["lowest_cell_mbps"].notna().astype(int)
        if self._step:
            sums = sums.groupby(sums.index - (sums.index - self._first) % self._step).sum()
        self._by_time.append(sums)

    def _note(self, actions: pa.Table) -> None:
        keys = ["cell", "setting"]
        ranges = actions.to_pandas().groupby(keys)["applied"].agg(["min", "max"]).reset_index()
        for cell, setting, low, high in ranges.itertuples(index=False):
            values = self._values.get(setting)
            # Many controllers send every setting, changed or not, and the bridge may have rounded it.
            if values is None or not np.allclose([low, high], values[self._numbers[cell]]):
                self.touched.add((cell, setting))

    def by_time(self) -> pd.DataFrame:
        """The network's figures in each period."""
        sums = pd.concat(self._by_time).groupby(level=0).sum()
        by_time = sums[["prb_utilisation", "lowest_cell_mbps"]] / sums[["periods", "periods_on"]].to_numpy()
        by_time = by_time.assign(
            offered_mb=sums["offered_mb"], user_throughput_mbps=sums["user_mbit"] / sums["active_users"]
        )
        return by_time.rename_axis("time")

    def cell_periods(self) -> pd.DataFrame | None:
        """Call it when the run is over, since the last period may be short."""
        if self._periods is None:
            return None
        rows = pd.concat(self._periods, ignore_index=True)
        period, starts = pd.factorize(rows["time"])
        span_s = np.diff(starts.append(pd.DatetimeIndex([self._twin.time]))) / np.timedelta64(1, "s")
        return rows.assign(busy_s=rows["active_users"] * span_s[period])
