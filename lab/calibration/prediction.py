"""A calibrated twin's counters for given volumes, and intervals around them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from celltwin.common.arrays import Floats, Indices, Mask
from celltwin.lab.calibration.measured import Kpis
from celltwin.lab.calibration.playing import Stretch, demand_for, play
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario

LEVEL = 0.9
_PILOT_SHARE, _FEWEST_ERRORS = 0.15, 20
_NORMAL_QUANTILE = 1.645


def simulate(
    best: Scenario,
    twins: Sequence[Scenario],
    told: Stretch,
    unit: Indices,
    files: float,
    advance: Callable[[], None],
) -> list[Kpis]:
    """A run of each twin, in which each `unit` of cells carries what `told` has as its demand.

    A pilot run of the best fit shows how much more their users must want for that. The runs have
    about `files` files together.
    """
    pilot = play(best, told, _PILOT_SHARE * files / 2, (2000, 2001))
    stretch = replace(told, demand_mbps=demand_for(told.demand_mbps, unit, pilot.kept, pilot.served_by))
    runs = []
    for number, twin in enumerate(twins):
        advance()
        runs.append(play(twin, stretch, files / len(twins) / 2, (2002 + 2 * number, 2003 + 2 * number)).kpis)
    advance()
    return runs


def pooled(runs: Sequence[Kpis]) -> Kpis:
    """The mean, and for throughput the geometric one. A period without a download has the cell's usual."""
    means = Kpis(*np.mean([list(vars(run).values()) for run in runs], axis=0))
    logs = np.log([np.where(run.throughput_mbps > 0, run.throughput_mbps, np.nan) for run in runs])
    mean = pd.DataFrame(logs.reshape(len(runs), -1)).mean().to_numpy().reshape(logs.shape[1:])
    usual = pd.DataFrame(mean).mean(axis=1).to_numpy()[:, None]
    return replace(means, throughput_mbps=np.exp(np.where(np.isnan(mean), usual, mean)))


class Bounds(NamedTuple):
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Spread:
    """How far 90 % of a twin's errors went on days that it was not fitted to, at a given load.

    What users do in an hour changes a cell's load in proportion, and a full cell's throughput most.
    """

    prb: float = 0.25
    throughput: float = 0.45

    @staticmethod
    def _scales(prb: Floats) -> tuple[Floats, Floats]:
        return 0.08 + prb, np.sqrt(1 + (0.5 * prb / (1.15 - prb)) ** 2)

    @classmethod
    def of(cls, prb: Floats, throughput_mbps: Floats, actual: Kpis) -> "Spread":
        scales = cls._scales(prb)
        errors = (actual.prb - prb) / scales[0], np.log(actual.throughput_mbps / throughput_mbps) / scales[1]
        found = {
            name: float(np.quantile(abs(own[np.isfinite(own)]), LEVEL))
            for name, own in zip(("prb", "throughput"), errors, strict=True)
            if np.isfinite(own).sum() >= _FEWEST_ERRORS
        }
        return cls(**found)

    def around(self, best: Kpis, runs: Sequence[Kpis]) -> tuple[Bounds, Bounds]:
        """Of PRB use and throughput. The plausible twins' spread widens them where the fit is less sure."""
        scales = self._scales(best.prb)
        gaps = np.array(
            [[run.prb - best.prb, np.log(run.throughput_mbps / best.throughput_mbps)] for run in runs]
        )
        between = _NORMAL_QUANTILE * np.sqrt((np.nan_to_num(gaps) ** 2).mean(axis=0))
        prb, factor = (
            np.hypot(self.prb * scales[0], between[0]),
            np.exp(np.hypot(self.throughput * scales[1], between[1])),
        )
        return (
            Bounds((best.prb - prb).clip(0), (best.prb + prb).clip(max=1)),
            Bounds(best.throughput_mbps / factor, best.throughput_mbps * factor),
        )


def sector_split(scenario: Scenario, cells: list[str], hour: Indices, sector: Indices) -> Floats:
    """[cell, period]: each group's share of its sector's demand."""
    groups = [scenario.ues[name] for name in cells]
    mbps = np.array([np.resize(one.offered_mbps, 24)[hour] * (one.per_sector or 0) for one in groups]) + 1e-12
    sums = np.zeros((sector.max() + 1, len(hour)))
    np.add.at(sums, sector, mbps)
    return mbps / sums[sector]


def among_awake(scenario: Scenario, cells: list[str], share: Floats, on: Mask, sector: Indices) -> Floats:
    """The shares of cells that are off go to their sector's carriers of the highest priority that are on.

    A sector's volume is what it carried, so it has none of those users who went to a neighbour.
    """
    resolved = resolve_scenario(scenario)
    priority = resolved.values["reselection_priority"][[resolved.layout.cell_index[name] for name in cells]]

    def in_sector(values: Floats, how: str = "sum") -> Floats:
        return pd.DataFrame(values).groupby(sector).transform(how).to_numpy()

    rank = np.where(on, priority[:, None], -1)
    heirs = share * (rank == in_sector(rank, "max"))
    return share * on + in_sector(share * ~on) * heirs / in_sector(heirs)
