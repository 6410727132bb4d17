"""A study's results cell by cell."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from celltwin.common.arrays import Array
from celltwin.lab.studies import statistics as stats
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.trial import Score
from celltwin.twin.resolved import resolve_scenario

BY_CELL = "by_cell.csv"
THROUGHPUT, SENT = "user_throughput_mbps", "sent_volume_mb"
_VOLUMES = ["offered_mb", "dl_volume_mb", SENT]
CELL_KPIS = [*_VOLUMES, "prb_utilisation", THROUGHPUT, "dropped_mb", "link_failures", "energy_kwh"]
_COLUMNS = ["arm", "cell", "kpi", "first", "mean", "difference", "low", "high", "verdict"]


def cell_differences(arms: Sequence[Arm], scores: Mapping[str, Sequence[Score]]) -> pd.DataFrame:
    """A row for each cell and KPI of each arm after the first, paired by seed.

    A cell that one of two arms lacks carries nothing there, and its verdict is `added` or `removed`.
    """
    rows = []
    for arm in arms[1:]:
        both = scores[arms[0].name], scores[arm.name]
        before, after = (resolve_scenario(one.scenario).layout.cell_index for one in (arms[0], arm))
        # Nothing is known of a cell outside an arm's focus.
        old, new = (set(own[0].cells.index) for own in both)
        cells = [c for c in before | after if (c in old or c not in before) and (c in new or c not in after)]
        twins = np.max([[score.twin for score in own] for own in both], axis=0)
        first, other = (_stacked(own, cells) for own in both)
        other = np.where(np.isclose(first, other, rtol=1e-12, atol=0), first, other)
        means = np.stack([_mean(first, twins), _mean(other, twins)], axis=-1).tolist()
        for cell, changes, own in zip(cells, other - first, means, strict=True):
            fate = "added" if cell not in before else "removed" if cell not in after else None
            for kpi, change, pair in zip(CELL_KPIS, changes, own, strict=True):
                span = _interval(change, twins)
                # One cell's volume, like what is offered, is neither good nor bad.
                verdict = fate or stats.verdict(span, "offered_mb" if kpi in _VOLUMES else kpi)
                rows.append((arm.name, cell, kpi, *pair, span.mean, span.low, span.high, verdict))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _stacked(scores: Sequence[Score], cells: Sequence[str]) -> Array:
    """[cell, KPI, seed]. A cell that had no user has no throughput."""
    nothing = {kpi: 0.0 for kpi in CELL_KPIS if kpi != THROUGHPUT}
    return np.stack([s.cells[CELL_KPIS].reindex(cells).fillna(nothing).to_numpy() for s in scores], axis=-1)


def _mean(samples: Array, twins: Array) -> Array:
    """Over the last axis, with each plausible twin weighed alike."""
    weights = np.isfinite(samples) / np.bincount(twins)[twins]
    total = weights.sum(axis=-1)
    return np.asarray((np.nan_to_num(samples) * weights).sum(axis=-1) / np.where(total, total, np.nan))


def _interval(changes: Array, twins: Array) -> stats.Interval:
    if not (known := np.isfinite(changes)).any():
        return stats.Interval(math.nan, math.nan, math.nan)
    if known.sum() > 1 and not changes[known].any():  # As most are, in a large network.
        return stats.Interval(0.0, 0.0, 0.0)
    return stats.interval(changes[known], twins[known])
