"""How near each cell is to the target, in runs of the whole twin. A strain of 1 just meets it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from celltwin.common.arrays import Floats
from celltwin.common.errors import InputError
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.runs.running import own_controllers
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.comparing import score_arms
from celltwin.lab.studies.trial import Score
from celltwin.twin.resolved import ResolvedScenario, resolve_scenario
from celltwin.twin.scenario import Scenario

PRB, THROUGHPUT = "prb_utilisation", "user_throughput_mbps"
USUAL_TARGET = f"{PRB}<=0.8"
_FILLING, _FULL, _LEAST = 0.8, 0.95, 0.01
_FEWEST_DOWNLOADS = 10


@dataclass(frozen=True)
class Target:
    counter: str
    limit: float

    @classmethod
    def parse(cls, text: str | float) -> Self:
        pattern = r"(?:prb(?:_utili[sz]ation)?<=?|((?:user_)?throughput(?:_mbps)?>=?))?(\d*\.?\d+)(%?)"
        match = re.fullmatch(pattern, "".join(str(text).lower().split()))
        limit = float(match[2]) / (100 if match[3] else 1) if match else 0
        if not match or not limit or (match[3] if match[1] else limit >= 1):
            raise InputError(f"--target {text!r}: write '{PRB}<=80%' (below 100) or '{THROUGHPUT}>=5'.")
        return cls(THROUGHPUT if match[1] else PRB, limit)

    def __str__(self) -> str:
        if self.counter == PRB:
            return f"busy-hour PRB use under {100 * self.limit:g} %"
        return f"busy-hour user throughput of {self.limit:g} Mbit/s or more"

    def strain(self, value: Floats) -> Floats:
        return value / self.limit if self.counter == PRB else self.limit / value

    def value(self, strain: Floats) -> Floats:
        return np.minimum(strain * self.limit, 1) if self.counter == PRB else self.limit / strain


def fullness(prb: Floats) -> Floats:
    """How far a cell's PRB use has stopped following its demand, from 0 to 1."""
    return np.interp(prb, [_FILLING, _FULL], [0, 1])


@dataclass(frozen=True)
class Look:
    """One scenario on several seeds. The arrays are [seed, cell]."""

    resolved: ResolvedScenario
    prb: Floats
    load: Floats
    """PRB use, or in a full cell what it would be if users got all that they asked for."""
    strain: Floats
    volume_mb: Floats
    twins: list[int]
    scores: list[Score]

    @classmethod
    def of(cls, scenario: Scenario, scores: list[Score], target: Target) -> Self:
        def each(counter: str) -> Floats:
            return np.array([score.cells[counter] for score in scores])

        prb, volume_mb = each(PRB), each("dl_volume_mb")
        unmet = (each("offered_mb") / volume_mb.clip(1e-9) - 1).clip(0, 9)
        load = (prb * (1 + unmet * fullness(prb))).clip(
            _LEAST * target.limit if target.counter == PRB else _LEAST
        )
        strain = target.strain(load if target.counter == PRB else each(THROUGHPUT).clip(1e-3))
        if target.counter == THROUGHPUT:  # A cell that hardly anybody uses lets nobody down.
            used = (each("downloads") + each("dropped_sessions") >= _FEWEST_DOWNLOADS) | (prb > _FILLING)
            strain = np.where(used & np.isfinite(strain), strain, _LEAST)
        twins = [score.twin for score in scores]
        return cls(resolve_scenario(scenario), prb, load, strain, volume_mb, twins, scores)

    def kpi(self, name: str) -> float:
        return float(np.mean([score.kpis[name] for score in self.scores]))


@dataclass(frozen=True)
class Looker:
    target: Target
    workers: Workers

    def at(self, scenarios: Sequence[Scenario], seeds: Sequence[int], label: str) -> list[Look]:
        arms = [Arm(str(number), one, own_controllers(one)) for number, one in enumerate(scenarios)]
        scores = score_arms(arms, seeds, self.workers, label, by_cell=True)
        return [Look.of(arm.scenario, scores[arm.name], self.target) for arm in arms]


@dataclass(frozen=True)
class Anchor:
    """What the counters say against the twin, today. It is empty for a scenario that is not calibrated."""

    factor: pd.Series
    """By cell: the measured strain over the twin's."""
    day_sd: pd.Series
    """By cell: of the logarithm of its busy hour's strain, from day to day."""

    @classmethod
    def none(cls) -> Self:
        return cls(pd.Series(dtype=float), pd.Series(dtype=float))

    @classmethod
    def of(cls, measured: pd.DataFrame, look: Look, target: Target) -> Self:
        """`measured` has a calibration's busy hours by cell, and `look` is of that calibration as it is."""
        measured = measured.reindex(look.resolved.layout.cell_names)
        real, twin = target.strain(measured[target.counter].to_numpy(float)), look.strain.mean(axis=0)
        if target.counter == PRB:  # Of a cell that is full in both, only the twin knows by how much.
            full = fullness(measured[PRB].to_numpy(float))
            twin = full * target.strain(look.prb.mean(axis=0).clip(_LEAST)) + (1 - full) * twin
        factor = pd.Series(real.clip(_LEAST) / twin, measured.index).dropna()
        return cls(factor, measured[f"{target.counter}_day_sd"].astype(float).dropna())

    def factors(self, resolved: ResolvedScenario) -> Floats:
        """The half of a split cell has that cell's. A new one has 1."""
        names = [plan.half_of or plan.name for plan in resolved.layout.plans]
        return self.factor.reindex(names).fillna(1.0).to_numpy()
