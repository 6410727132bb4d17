"""How fast each sector's demand grows: as given, or as a long history shows."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from celltwin.common.arrays import Floats
from celltwin.common.errors import InputError
from celltwin.common.times import DAY_MS
from celltwin.data.trace import read_trace
from celltwin.twin.demand import trace_rows
from celltwin.twin.resolved import ResolvedScenario

MOST_MONTHS, MOST_FACTOR, _FASTEST = 120, 30, 3.0
_BLOCK_DAYS, _FEWEST_BLOCKS, _YEAR_DAYS = 28, 4, 365.25


@dataclass(frozen=True)
class Growth:
    """By sector, as the logarithm of a month's factor."""

    pace: Floats
    slowest: Floats
    fastest: Floats
    notes: tuple[str, ...] = ()

    def factor(self, month: float) -> Floats:
        return np.exp(self.pace * month)

    @property
    def yearly(self) -> Floats:
        return self.factor(12) - 1


def growth_of(
    resolved: ResolvedScenario, rate: float | str | None, history: Path | None, months: int
) -> Growth:
    if (rate is None) == (history is None):
        raise InputError("Give either --growth, as 0.3 for 30 % a year, or --history with months of traffic.")
    if not 0 <= months <= MOST_MONTHS:
        raise InputError(f"--months must be from 0 to {MOST_MONTHS}, not {months}.")
    if history:
        growth = _from_history(resolved, history)
    else:
        pace = np.full(len(resolved.layout.sector_names), math.log1p(_yearly(str(rate))) / 12)
        growth = Growth(pace, pace, pace)
    if (factor := growth.factor(months).max()) > MOST_FACTOR:
        raise InputError(
            f"Demand would grow {factor:,.0f} times in {months} months, over the limit of {MOST_FACTOR}. "
            "Give fewer --months."
        )
    return growth


def _yearly(text: str) -> float:
    try:
        rate = float(text.strip().removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        rate = math.nan
    if not -1 < rate <= _FASTEST:
        raise InputError(
            f"--growth {text}: give a year's growth, up to {_FASTEST:g}. For 30 %, write 0.3 or 30%."
        )
    return rate


def _from_history(resolved: ResolvedScenario, path: Path) -> Growth:
    """A sector that the history does not name grows as the whole of it does."""
    trace = read_trace(path)
    steps = max(round(_BLOCK_DAYS * DAY_MS / trace.step_ms), 1)
    if (blocks := trace.values.shape[1] // steps) < _FEWEST_BLOCKS:
        raise InputError(
            f"{path}: it covers {trace.values.shape[1] * trace.step_ms / DAY_MS:.0f} days, and a trend needs "
            f"{_FEWEST_BLOCKS * _BLOCK_DAYS} or more. Give a longer history, or --growth."
        )
    # Blocks of whole weeks hide the week's rhythm. A period that the file lacks says nothing of the trend.
    recorded = np.where(trace.recorded, trace.values, np.nan)[:, -blocks * steps :].reshape(-1, blocks, steps)
    known = np.isfinite(recorded).sum(axis=2)
    means = np.where(2 * known > steps, np.nansum(recorded, axis=2) / known.clip(1), np.nan)
    block_months = steps * trace.step_ms / DAY_MS / _YEAR_DAYS * 12
    if (whole := _trend(means, block_months)) is None:
        raise InputError(f"{path}: no cell has traffic in {_FEWEST_BLOCKS} months of it. Give --growth.")
    own = [
        _trend(means[list(rows)], block_months) if rows and rows[0] >= 0 else None
        for rows in trace_rows(resolved, trace)[0]
    ]
    usual, slowest, fastest = (f"{100 * math.expm1(12 * pace):.0f}" for pace in whole)
    note = f"{path.name} grows by {usual} % a year (95 % interval {slowest} to {fastest})."
    note += f" {named} sectors follow their own trends in it." if (named := sum(map(bool, own))) else ""
    note += " So fast a trend is seldom more than new cells filling up." * bool(whole[0] * 12 > math.log(2))
    note += " In under two years, a season can pass for growth." * (blocks * block_months < 24)
    pace, slowest_pace, fastest_pace = np.array([trend or whole for trend in own]).T
    return Growth(pace, slowest_pace, fastest_pace, (note,))


def _trend(means: Floats, block_months: float) -> tuple[float, float, float] | None:
    """Of the sum of means[cell, block], by Theil and Sen's slope, which a festival or an outage hardly moves.

    Each step is taken over the cells that have both its blocks, so that a cell's first record is no growth.
    """
    from scipy.stats import theilslopes

    blocks = np.flatnonzero((means > 0).any(axis=0))
    earlier, later = means[:, blocks[:-1]], means[:, blocks[1:]]
    before, after = (np.where((earlier > 0) & (later > 0), own, 0).sum(axis=0) for own in (earlier, later))
    if len(blocks) < _FEWEST_BLOCKS or not before.all():
        return None
    fitted = theilslopes(np.r_[0, np.log(after / before).cumsum()], blocks * block_months)
    return fitted.slope, fitted.low_slope, fitted.high_slope
