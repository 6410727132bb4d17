"""What the surrogate must know of a network's carriers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from celltwin.common.arrays import Floats, Indices
from celltwin.lab.calibration.cells import OPEN_WIDTHS
from celltwin.lab.calibration.measured import Measured
from celltwin.lab.calibration.model import Draft
from celltwin.lab.calibration.priors import PRIORS, Unknowns
from celltwin.lab.calibration.widths import Widths
from celltwin.twin.layout import Layout

_INTERFERERS = 6
_USUAL_AGGREGATING_SHARE = 0.5
_VAGUE = 0.05
"""So much of a width's prior stays, for a carrier of which the counters say nothing."""


@dataclass(frozen=True)
class Layers:
    """Each is by cell."""

    carrier: Indices
    nominal_mhz: Floats
    gain_db: Floats
    aggregating_share: Floats
    """What is usual, or else what the export counted."""
    interferers: csr_array
    """[cell, cell]: each one's share of the interference."""
    fixed: dict[str, Floats]

    @classmethod
    def of(cls, draft: Draft, measured: Measured) -> Self:
        layout = draft.layout()
        rows = np.array([layout.cell_index[name] for name in draft.names])
        bands, carrier = [layout.plans[c].band for c in rows], layout.carrier[rows]
        nr = np.array([band.air.nr for band in bands])
        share = np.nan_to_num(measured.aggregating_share, nan=_USUAL_AGGREGATING_SHARE).clip(0.02, 0.9)
        share *= (np.bincount(measured.sector)[measured.sector] > 1) & ~nr
        fixed = {name: np.full(len(rows), value) for name, value in draft.given_values().items()}
        fixed["width_factor"] = np.where(draft.guessed_widths & ~nr, np.nan, 1)
        return cls(
            carrier,
            np.array([b.bandwidth_mhz * b.air.downlink_share * (b.air.layers / 2) ** 0.7 for b in bands]),
            np.array([band.air.beam_gain_db for band in bands]),
            share,
            _interferers(layout, rows),
            fixed,
        )

    def weigh_widths(self, draft: Draft, unknowns: Unknowns, covariance: Floats) -> Widths:
        """From a fit in which they were free. Its prior around the first guess is taken out again."""
        cells = np.flatnonzero(np.isnan(self.fixed["width_factor"]))
        carriers, first = np.unique(self.carrier[cells], return_index=True)
        places, rows = unknowns.width_places(carriers), draft.cells.iloc[cells[first]]
        sharpness, spread = np.linalg.inv(covariance[np.ix_(places, places)]), PRIORS["width_factor"].carrier
        alone = np.linalg.inv(sharpness - (1 - _VAGUE) * np.eye(len(places)))
        fitted_mhz = rows["bandwidth_mhz"].to_numpy() * np.exp(
            spread * alone @ sharpness @ unknowns.shared[places]
        )
        return Widths.weighed(carriers, rows["frequency_mhz"].to_numpy(), fitted_mhz, spread**2 * alone)

    def by_cell(self, widths: Widths, mhz: Floats, draft: Draft) -> Floats:
        """From [..., carrier of `widths`] to [..., cell]. A width that was not guessed stays."""
        by_carrier = np.zeros((*mhz.shape[:-1], self.carrier.max() + 1))
        by_carrier[..., widths.carriers] = mhz
        return np.where(
            np.isnan(self.fixed["width_factor"]), by_carrier[..., self.carrier], draft.cells["bandwidth_mhz"]
        )

    def with_likeliest(self, widths: Widths, draft: Draft) -> Draft:
        """A guess that the user's file gives stays too."""
        likeliest_mhz = self.by_cell(widths, widths.choices_mhz[0], draft)
        mhz = np.where(draft.cells.attrs[OPEN_WIDTHS], likeliest_mhz, draft.cells["bandwidth_mhz"])
        return replace(draft, cells=draft.cells.assign(bandwidth_mhz=mhz))


def _interferers(layout: Layout, rows: Indices) -> csr_array:
    """The nearest sectors on each cell's carrier, by the square of their distance."""
    place_m, carrier = layout.sector_m[layout.sector[rows]], layout.carrier[rows]
    victims, sources, shares = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
    for one in np.unique(carrier):
        own = np.flatnonzero(carrier == one)
        if others := min(_INTERFERERS, len(own) - 1):
            points_m = np.c_[place_m[own].real, place_m[own].imag]
            distance_m, near = KDTree(points_m).query(points_m, list(range(2, others + 2)))
            weight = distance_m.clip(30) ** -2.0
            victims.append(own.repeat(others))
            sources.append(own[near].ravel())
            shares.append((weight / weight.sum(axis=1, keepdims=True)).ravel())
    places = np.concatenate(victims), np.concatenate(sources)
    return csr_array((np.concatenate(shares), places), (len(rows), len(rows)))
