"""The widths of LTE carriers that nobody gave: how likely each is, by the counters and by what is usual."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from celltwin.common.arrays import Floats, Indices

LOW_BAND_MHZ = 1000
_WIDTHS_MHZ = np.array([3.0, 5.0, 10.0, 15.0, 20.0])  # 1.4 MHz is rare.
_USUAL_IF_LOW, _USUAL_IF_HIGH = (0.06, 0.25, 0.55, 0.07, 0.07), (0.01, 0.07, 0.27, 0.17, 0.48)
"""Rough odds. An operator seldom holds more than 10 MHz of a low band."""
_NETWORK_ERROR, _CARRIER_ERROR = 0.3, 0.12
"""In the logarithm of a width. Four antennas, for one thing, look like half as much width again."""
_MOST_CHOICES = 2000
_QUANTILES = (0.3, 0.7, 0.03, 0.97, 0.45, 0.55, 0.15, 0.85)
"""The first five span the odds, since a study of few seeds takes only those twins."""


@dataclass(frozen=True)
class Widths:
    carriers: Indices
    choices_mhz: Floats
    """[choice, carrier], the likeliest first."""
    odds: Floats

    @classmethod
    def weighed(
        cls, carriers: Indices, frequency_mhz: Floats, fitted_mhz: Floats, covariance: Floats
    ) -> Self:
        """`fitted_mhz` is what the counters alone say, and `covariance` is that of its logarithm.

        A better signal everywhere looks like wider carriers everywhere, so the widths are weighed together:
        one that cannot be over 20 MHz holds the others down.
        """
        covariance = covariance + _NETWORK_ERROR**2 + _CARRIER_ERROR**2 * np.eye(len(carriers))
        usual = np.log(np.where(frequency_mhz[:, None] < LOW_BAND_MHZ, _USUAL_IF_LOW, _USUAL_IF_HIGH))
        choices, scores, each = np.zeros((1, 0), int), np.zeros(1), np.arange(len(_WIDTHS_MHZ))
        for count in range(1, len(carriers) + 1):
            choices = np.c_[choices.repeat(len(each), axis=0), np.tile(each, len(choices))]
            gaps = np.log(_WIDTHS_MHZ[choices] / fitted_mhz[:count])
            misfit = (gaps @ np.linalg.inv(covariance[:count, :count]) * gaps).sum(axis=1)
            scores = usual[np.arange(count), choices].sum(axis=1) - misfit / 2
            best = np.argsort(-scores, kind="stable")[:_MOST_CHOICES]
            choices, scores = choices[best], scores[best]
        return cls(carriers, _WIDTHS_MHZ[choices], softmax(scores))

    def spread_mhz(self, twins: int) -> Floats:
        """[twin, carrier]: a Latin hypercube, in which each width is drawn given those before it."""
        drawn_mhz = np.zeros((twins, len(self.carriers)))
        for twin in range(twins):
            odds = self.odds + 1e-300
            for number, mhz in enumerate(self.choices_mhz.T):
                level = _QUANTILES[(twin - 2 * number) % len(_QUANTILES)]
                drawn_mhz[twin, number] = np.quantile(mhz, level, weights=odds, method="inverted_cdf")
                odds = odds * (mhz == drawn_mhz[twin, number])
        return drawn_mhz
