"""What tuned sleep thresholds did on fresh seeds: the saving, and which cells slept when."""

import math
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np
import pandas as pd

from celltwin.common.times import DAY_MS, HOUR_MS
from celltwin.controllers.sleep import Thresholds
from celltwin.lab.tuning.last_word import LastWord
from celltwin.twin.resolved import ResolvedScenario
from celltwin.twin.units import format_span

_LEAST_SHARE, _SATURDAY = 0.1, 5


def windows(asleep: pd.Series) -> Iterator[tuple[str, str, float]]:
    """From when to when a cell sleeps at least half as much as it ever does, and its share of sleep then.

    `asleep` is indexed by the hour of the day. A window may run past midnight.
    """
    hours = asleep.index[asleep >= max(asleep.max() / 2, _LEAST_SHARE)].to_numpy()
    spans = np.split(hours, 1 + np.flatnonzero(np.diff(hours) > 1)) if hours.size else []
    if len(spans) > 1 and hours[-1] - hours[0] == 23:
        spans = [np.r_[spans[-1], spans[0]], *spans[1:-1]]
    for span in spans:
        yield f"{span[0]:02}:00", f"{span[-1] + 1:02}:00", round(float(asleep[span].mean()), 2)


class SleepResults:
    def __init__(self, resolved: ResolvedScenario, choice: Mapping[str, Thresholds], word: LastWord) -> None:
        scenario, self._word, self.resolved = resolved.scenario, word, resolved
        # Some hours, which are often the night's, say nothing of the rest of the day.
        self._played_ms = scenario.duration_ms - scenario.warm_up_ms
        per_day = DAY_MS / self._played_ms if scenario.duration_ms >= DAY_MS else 1.0
        before, change = word.before("energy_kwh"), word.change("energy_kwh")
        saved = {"mean": -change.mean, "low": -change.high, "high": -change.low}
        self.saving = {
            "kwh_a_day": {key: kwh * per_day for key, kwh in saved.items()},
            "per_cent": {key: 100 * kwh / (before or math.nan) for key, kwh in saved.items()},
        }
        arms = word.comparison.scores.values()
        old, new = (np.mean([s.cells[["energy_kwh", "on_share"]] for s in own], axis=0) for own in arms)
        saved_kwh, slept = (old - new).T
        self.cells = pd.DataFrame(
            [(plan.name, plan.sector, plan.band.name) for plan in resolved.layout.plans],
            columns=["cell", "sector", "carrier"],
        ).assign(
            added_sleep_h=per_day * self._played_ms / HOUR_MS * slept,
            saved_kwh=per_day * saved_kwh,
        )
        """By the day. A helper draws more than it did."""
        limits = pd.DataFrame(
            map(msgspec.structs.astuple, choice.values()), list(choice), Thresholds.__struct_fields__
        )
        self.thresholds = self.cells.join(limits, "cell", how="inner").reset_index(drop=True).round(2)
        self.thresholds = self.thresholds[["cell", "sector", "carrier", *limits, "added_sleep_h"]]

        scores = word.comparison.scores["tuned"]
        times = pd.DatetimeIndex(scores[0].cell_periods["time"].unique())
        on_share = np.mean([score.cell_periods["on_share"] for score in scores], axis=0)
        asleep = pd.DataFrame(1 - on_share.reshape(len(times), -1), times, self.cells["cell"])
        days = np.where(times.day_of_week < _SATURDAY, "Mon-Fri", "Sat-Sun")
        self.asleep = asleep.groupby([days, times - times.normalize()]).mean()
        """Each cell's share of sleep by the kind of day and the time of day, with the scenario's own."""
        # A run starts with all cells awake, which says nothing of that hour on other days.
        starting = times < times[0] + pd.Timedelta(milliseconds=HOUR_MS - scenario.warm_up_ms)
        hourly = asleep[~starting].reindex(times).bfill().fillna(asleep).groupby([days, times.hour]).mean()
        self.schedule = pd.DataFrame(
            [
                (cell, kind, *window)
                for cell in self.thresholds["cell"]
                for kind in hourly.index.unique(0)
                for window in windows(hourly[cell][kind])
            ],
            columns=["cell", "days", "from", "to", "asleep_share"],
        )

    def effect(self) -> str:
        kwh, share = self.saving.values()
        spread = f"; 95 % interval {share['low']:.1f} to {share['high']:.1f} %" * math.isfinite(share["low"])
        before, change = (
            self._word.before("user_throughput_mbps") or 1,
            self._word.change("user_throughput_mbps"),
        )
        mean, low, high = (100 * mbps / before for mbps in (change.mean, change.low, change.high))
        short = self.resolved.scenario.duration_ms < DAY_MS
        part = f", counting only the {format_span(self._played_ms)} that were played," * short
        return (
            f"sleep saves {kwh['mean']:,.1f} kWh a day ({share['mean']:.1f} %{spread}){part} under the "
            f'power model "{self.resolved.scenario.energy.model}", '
            f"and changes user throughput by {mean:+.1f} %"
            + f" ({low:+.1f} to {high:+.1f} %)"
            * math.isfinite(low)
        )
