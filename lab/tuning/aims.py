"""What a tuning is to gain, and what it may cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from celltwin.common.errors import InputError
from celltwin.lab.studies import statistics as stats
from celltwin.lab.studies.doubts import OF_CONTROLLED
from celltwin.twin.kpis import KPIS

Kpis = Mapping[str, float]
OF_OTHERS = "other_cells_throughput_mbps"
"""The user throughput of the cells that are not controlled."""
SEARCHED_SHARE = 2 / 3
"""Of an allowed harm, what a search may use. At the very limit, fresh seeds could not show that it holds."""
_PENALTY = 5.0


@dataclass(frozen=True)
class Limit:
    """The most harm, unless a guard says otherwise: a share of the KPI, and one of the handovers."""

    kpi: str
    share: float
    of_handovers: float = 0.0

    @property
    def sign(self) -> int:
        return KPIS[self.kpi].better if self.kpi in KPIS else 1

    @property
    def text(self) -> str:
        more = f" and {self.of_handovers:.0%} of the handovers" if self.of_handovers else ""
        return f"{self.kpi} may {'fall' if self.sign > 0 else 'rise'} by {100 * self.share:g}%{more}"

    def allowed(self, first: Kpis) -> float:
        return self.share * first[self.kpi] + self.of_handovers * first["handovers"]

    def broken(self, first: Sequence[Kpis], other: Sequence[Kpis], twins: Sequence[int]) -> bool:
        """The harm is shown, and its mean is over the limit."""
        losses = [self.sign * (a[self.kpi] - b[self.kpi]) for a, b in zip(first, other, strict=True)]
        harm = stats.interval(losses, twins)
        return harm.low > 0 and harm.mean > float(np.mean([self.allowed(a) for a in first]))


LIMITS = (
    Limit("user_throughput_mbps", 0.03),
    Limit(OF_OTHERS, 0.03),
    Limit("user_p5_mbps", 0.1),
    Limit("coverage", 0.001),
    Limit("link_failures", 0.2, 0.01),
    Limit("ping_pongs", 0.2, 0.05),
)


def _weights(objective: str) -> dict[str, float]:
    """From "t_min_mbps" or "t_min_mbps=1,t_std_mbps=0.5". Each KPI counts in its better direction."""
    weights = {}
    for name, _, weight in (part.partition("=") for part in objective.split(",")):
        kpi = stats.find_kpi(name.strip())
        try:
            if kpi in weights or not math.isfinite(float(weight or 1)):
                raise ValueError
            weights[kpi] = (KPIS[kpi].better or 1) * float(weight or 1)
        except ValueError:
            raise InputError(
                f"--objective {objective}: write KPI, or KPI=WEIGHT,KPI=WEIGHT with each once."
            ) from None
    return weights


class Aims:
    def __init__(self, objective: str, guards: Sequence[str] = ()) -> None:
        self.weights, self.guards = _weights(objective), [stats.Guard.parse(text) for text in guards]
        self.objective, self.kpi = objective, next(iter(self.weights))
        """A verdict leads with `kpi`."""
        named = {*self.weights, *(guard.kpi for guard in self.guards)}
        if OF_CONTROLLED.isdisjoint(self.weights) or "user_throughput_mbps" in named:
            named.add(OF_OTHERS)  # The other cells then count in the objective, or in a guard.
        self.limits = [limit for limit in LIMITS if limit.kpi not in named]

    def value(self, kpis: Kpis) -> float:
        return sum(weight * kpis[kpi] for kpi, weight in self.weights.items())

    def harms(self, first: Kpis, other: Kpis) -> list[tuple[str, float, float]]:
        """For each guard and then each limit: its KPI, the harm done, and the harm allowed."""
        bounds = [(g.kpi, g.sign, -g.sign * g.allowed(first[g.kpi])) for g in self.guards]
        bounds += [(one.kpi, one.sign, one.allowed(first)) for one in self.limits if one.kpi in first]
        return [(kpi, sign * (first[kpi] - other[kpi]), allowed) for kpi, sign, allowed in bounds]

    def used(self, first: Sequence[Kpis], other: Sequence[Kpis], twins: Sequence[int] | None = None) -> float:
        """The largest share of an allowed harm that was done. With `twins`, guards go by their intervals."""
        shares = [0.0]
        for n, rows in enumerate(zip(*map(self.harms, first, other), strict=True)):
            _, done, allowed = zip(*rows, strict=True)
            harm = stats.interval(done, twins or 0)
            if (worst := harm.high if twins and n < len(self.guards) else harm.mean) > 0:
                shares.append(worst / np.mean(allowed) if np.mean(allowed) > 0 else math.inf)
        return float(max(shares))

    def excesses(self, first: Kpis, other: Kpis) -> list[float]:
        """For each guard and limit, the harm beyond what a search may do, as a share of the KPI."""
        excesses = []
        for kpi, done, allowed in self.harms(first, other):
            harm = done - min(allowed, SEARCHED_SHARE * allowed)
            # A few failures more or fewer are chance, so counts are set against the handovers.
            size = abs(first[kpi]) + first["handovers"] * (kpi in ("link_failures", "ping_pongs"))
            excesses.append(harm / (max(size, abs(harm)) or 1))
        return excesses

    def merit(self, first: Sequence[Kpis], other: Sequence[Kpis]) -> float:
        """The mean gain over paired runs, less a penalty for harm. It is NaN if a KPI is."""
        pairs = list(zip(first, other, strict=True))
        gain = np.mean([self.value(b) - self.value(a) for a, b in pairs])
        size = np.mean([abs(weight * a[kpi]) for a in first for kpi, weight in self.weights.items()])
        excess = np.mean([self.excesses(a, b) for a, b in pairs], axis=0).clip(0).sum()
        return float(gain - _PENALTY * excess * max(size, abs(gain)))
