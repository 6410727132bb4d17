"""A recorded demand curve, on a regular grid and without holes, ready to replay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from celltwin.common.arrays import Floats, Mask
from celltwin.common.errors import InputError
from celltwin.common.times import DAY_MS, HOUR_MS
from celltwin.data.counters import read_counters
from celltwin.data.coverage import Grid, by_time_of_day, show_time
from celltwin.data.layout import DEMANDS
from celltwin.data.remedies import TRACE

_LONGEST_BRIDGED_MS = HOUR_MS // 2
_LEAST_RECORDED = 0.1


@dataclass(frozen=True)
class Trace:
    """Demand as `values`[cell, step], in the unit of the tidy `column`. Step 0 begins at `start`.

    A `step_ms` of a day or more means that it says nothing of the time of day.
    """

    start: datetime
    step_ms: int
    cells: tuple[str, ...]
    values: Floats
    column: str
    notes: tuple[str, ...]
    recorded: Mask | bool = True
    """Where `values` are the file's own, and not filled in."""

    @property
    def is_volume(self) -> bool:
        """Whether the values are the MB of each period."""
        return self.column.endswith("_mb")


def read_trace(
    path: Path,
    *,
    column: str | None = None,
    days: Sequence[str] = (),
    date_order: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Trace:
    """Reads demand from any file that `celltwin import` reads.

    `column` names the column that holds it, `days` keeps only those dates, one after another, and `columns`
    maps other tidy names to the file's own.
    """
    mapping = dict(columns or {}) | ({"demand": column} if column else {})
    counters = read_counters(
        Path(path), columns=mapping, date_order=date_order, demand_only=True, remedy=TRACE
    )
    name = next((name for name in DEMANDS if name in counters.table), None)
    if name is None:
        raise InputError(
            f"{path}: it has {', '.join(counters.taken)}, but no demand or traffic volume. "
            "Name the column to replay in demand.column."
        )
    grid = counters.grid
    values = np.where(counters.off, 0.0, grid.spread(counters.table[name]))
    if not (values > 0).any():
        raise InputError(
            f"{path}: {counters.taken[name]} has no value above zero, so there is nothing to replay."
        )
    recorded = np.isfinite(values).any(axis=0)
    if not days and not date_order and recorded.mean() < _LEAST_RECORDED:
        raise InputError(
            f"{path}: only {recorded.sum():,} of its {grid.steps:,} periods from {show_time(grid.start)} to "
            f"{show_time(grid.times[-1])} are recorded, so a replay would be mostly made up. Choose recorded "
            "days in demand.days, or if those dates are misread, give demand.date_order."
        )
    notes = [f"Demand is {counters.taken[name]}.", *counters.notes]
    if not (known := np.isfinite(values)).all():
        values = fill_gaps(values, grid)
        notes.append("Gaps were filled from the same time on other days, or if short from their two sides.")
    start = grid.start
    if days:
        start, values = _choose_days(path, grid, values, days)
    return Trace(
        start.astype(datetime), grid.step_ms, grid.cells, values, name, tuple(notes), True if days else known
    )


def fill_gaps(values: Floats, grid: Grid) -> Floats:
    """`values`[cell, step] with each NaN replaced by what is usual then. A cell with no values gets zeros."""
    frame = pd.DataFrame(values.T)
    step = pd.DataFrame(np.where(np.isnan(values), np.nan, np.arange(grid.steps)).T)
    short = ((step.bfill() - step.ffill() - 1) * grid.step_ms <= _LONGEST_BRIDGED_MS).to_numpy().T
    bridged = frame.interpolate(limit_direction="both").fillna(0.0).to_numpy().T
    weekend = ~np.is_busday(grid.times.astype("datetime64[D]"))
    filled = np.where(short, bridged, values)
    for usual in (
        by_time_of_day(values, grid.clock_ms + DAY_MS * weekend),
        by_time_of_day(values, grid.clock_ms),
        bridged,
    ):
        filled = np.where(np.isnan(filled), usual, filled)
    return filled


def _choose_days(path: Path, grid: Grid, values: Floats, days: Sequence[str]) -> tuple[np.datetime64, Floats]:
    if DAY_MS % grid.step_ms:
        raise InputError(
            f"{path}: days cannot be chosen, since its {grid.step_ms / 1000:g} s periods do not divide one."
        )
    per_day = DAY_MS // grid.step_ms
    dates = grid.times.astype("datetime64[D]")
    before = int(grid.clock_ms[0]) // grid.step_ms
    start = grid.start - np.timedelta64(before * grid.step_ms, "ms")
    # The first and last days may be partial. Completing them keeps every later day at its time of day.
    padded = np.pad(values, ((0, 0), (before, -(before + grid.steps) % per_day)), constant_values=np.nan)
    if padded.shape != values.shape:
        padded = fill_gaps(padded, Grid(start, grid.step_ms, grid.cells, padded.shape[1], grid.place))
    numbers = []
    for day in days:
        try:
            chosen = np.datetime64(date.fromisoformat(str(day).strip()))
        except ValueError:
            raise InputError(f"demand.days: write {day!r} as year-month-day, like {dates[0]}.") from None
        if not dates[0] <= chosen <= dates[-1]:
            raise InputError(
                f"{path}: it runs from {dates[0]} to {dates[-1]}, so it has no {chosen} for demand.days."
            )
        numbers.append(int((chosen - dates[0]).astype(int)))
    by_day = padded.reshape(len(grid.cells), -1, per_day)
    return start + np.timedelta64(numbers[0], "D"), by_day[:, numbers].reshape(len(grid.cells), -1)
