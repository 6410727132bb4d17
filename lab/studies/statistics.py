"""Intervals, verdicts and guard rails for paired samples."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from celltwin.common.errors import InputError, nearest_choice
from celltwin.twin.kpis import KPIS

BETTER, WORSE, CANNOT_TELL, PASS, FAIL = "better", "worse", "cannot tell", "pass", "fail"
NO_VERDICT = "no verdict"


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float


class Spread(NamedTuple):
    """A one-way random-effects analysis of samples by their plausible twins, with each twin weighed alike."""

    twins: int
    mean: float
    of_means: float
    """The variance of the twins' means."""
    of_seeds: float
    """The variance within a twin. It is NaN if none has two samples."""
    noise: float
    """How much of `of_means` is due to the seeds, as far as can be told."""

    @classmethod
    def of(cls, samples: ArrayLike, twins: ArrayLike) -> Self:
        values = np.asarray(samples, float)
        _, twin, counts = np.unique(twins, return_inverse=True, return_counts=True)
        means, spare = np.bincount(twin, values) / counts, len(values) - len(counts)
        of_means = float(means.var(ddof=1)) if len(means) > 1 else math.nan
        of_seeds = float(np.square(values - means[twin]).sum() / spare) if spare else math.nan
        noise = of_seeds * float(np.mean(1 / counts)) if spare else 0.0
        return cls(len(means), float(means.mean()), of_means, of_seeds, noise)

    def deviations(self) -> dict[str, float]:
        """The fit's and the seeds' standard deviations, if they can be told apart."""
        of_fit = math.nan if math.isnan(self.of_seeds) else max(self.of_means - self.noise, 0.0)
        return {"fit_sd": math.sqrt(of_fit), "seeds_sd": math.sqrt(self.of_seeds)}

    def interval(self) -> Interval:
        """For one more twin, as the real network is. More seeds do not narrow the fit's part."""
        if self.twins < 2:
            return Interval(self.mean, self.mean - math.inf, self.mean + math.inf)
        student, normal = stdtrit(self.twins - 1, 0.975), ndtri(0.975)
        # The noise is taken off at its own quantile. At Student's, coverage would fall to 88 % where the
        # two parts are alike, since a few twins often look closer together than they are.
        of_fit = max(student**2 * self.of_means - normal**2 * self.noise, 0.0)
        half = math.sqrt(of_fit + student**2 * max(self.of_means, self.noise) / self.twins)
        return Interval(self.mean, self.mean - half, self.mean + half)


def interval(samples: ArrayLike, twins: ArrayLike = 0) -> Interval:
    """Student's 95 % interval of the mean. One sample bounds nothing.

    Given the plausible twin of each sample, it covers the fit as well.
    """
    if np.any(twins):
        return Spread.of(samples, twins).interval()
    values = np.asarray(samples, float)
    mean, count = float(values.mean()), len(values)
    half = stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count) if count > 1 else math.inf
    return Interval(mean, mean - float(half), mean + float(half))


def find_kpi(name: str) -> str:
    if name.lower() not in KPIS:
        raise InputError(f"There is no KPI {name!r}. {nearest_choice(name, KPIS)}")
    return name.lower()


def verdict(difference: Interval, kpi: str) -> str:
    if math.isnan(difference.mean):
        return NO_VERDICT
    sign = (difference.low > 0) - (difference.high < 0)
    if not sign:
        return CANNOT_TELL
    return {1: BETTER, -1: WORSE, 0: "higher" if sign > 0 else "lower"}[sign * KPIS[kpi].better]


def seeds_saved(first: ArrayLike, other: ArrayLike, twins: ArrayLike = 0) -> float:
    """How many times as many seeds an unpaired comparison would need for as narrow an interval."""
    a, b = np.asarray(first, float), np.asarray(other, float)
    if np.any(twins):
        of_a, of_b, paired = (Spread.of(own, twins).of_seeds for own in (a, b, b - a))
        return (of_a + of_b) / paired if paired > 0 else math.nan
    return float((a.var() + b.var()) / (b - a).var()) if (b - a).var() > 0 else math.nan


@dataclass(frozen=True)
class Guard:
    """A limit on a KPI's change from the first arm's: `user_p5_mbps>=-5%` or `link_failures<=0`."""

    text: str
    kpi: str
    sign: int
    change: float
    relative: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\w+)\s*([<>])=?\s*([-+]?\d+(?:\.\d+)?)\s*(%?)\s*", text)
        if not match:
            raise InputError(
                f"--guard {text!r}: write the allowed change, as 'user_p5_mbps>=-5%' or 'link_failures<=0'."
            )
        return cls(text, find_kpi(match[1]), 1 if match[2] == ">" else -1, float(match[3]), bool(match[4]))

    def allowed(self, first: Any) -> Any:
        """The change that is just allowed, from this value or from each of these."""
        return first * self.change / 100 if self.relative else self.change

    def judge(self, first: ArrayLike, other: ArrayLike, twins: ArrayLike = 0) -> str:
        a, b = np.asarray(first, float), np.asarray(other, float)
        margin = interval(self.sign * (b - a - self.allowed(a)), twins)
        return PASS if margin.low >= 0 else FAIL if margin.high < 0 else CANNOT_TELL


def overall(verdicts: list[str]) -> str:
    return FAIL if FAIL in verdicts else CANNOT_TELL if CANNOT_TELL in verdicts else PASS
