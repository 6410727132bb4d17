"""A quick stand-in for the twin, for the optimiser alone: load-coupled processor sharing, in closed form.

Arrays are [..., cell, period], so that one call serves many sets of parameters. Its constants only need to
give the right slopes, since runs of the twin correct its values. No result that a user sees comes from it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from celltwin.common.arrays import Floats, Indices

# Fitted to runs of the twin with random values.
_FULL_LOAD_DB, _DB_SLOPE, _BIT_PER_HZ = 0.3, 0.5, 1.5
_LEAST_SLACK, _KNEE, _RELIEF, _RELIEF_RATE = 0.035, 13, 0.27, 0.07
_FASTER, _VIDEO_FLOOR, _BURST_S_PER_MBIT, _LENT = 1.85, 1.35, 0.004, 0.5
_CQI_PER_DB, _TURNS = 0.45, 6
_VIDEO_MBPS, _VIDEO_POWER = 2.0, 0.55
_MIDDLE, _OWN_RIDGE, _CARRIER_RIDGE = 0.4, np.diag([0.3, 0.5, 1, 1]), np.diag([0.01, 0.02, 0.02, 0.02])


@dataclass(frozen=True)
class Values:
    """What the fit chooses. All but one are [..., cell], even where all cells have the same."""

    width_factor: Floats
    cell_db: Floats
    users_db: Floats
    overhead: Floats
    peak_rate_mbps: Floats
    aggregating_share: Floats
    secondary: Floats
    """1 if the cell serves as a secondary one, and else 0."""
    idle_interference: Floats
    video_mbps: Floats
    throughput_factor: Floats
    hour_db: Floats
    """[..., cell, hour of the day], for its users. They are indoors in the evening, for one thing."""
    cqi_offset: Floats
    """Vendors average CQI in their own ways, so only its differences count."""


@dataclass(frozen=True)
class Load:
    """What some whole sectors carried."""

    sector: Indices
    nominal_mhz: Floats
    """Each cell's width, as that of an LTE FDD cell with two layers and the same capacity."""
    gain_db: Floats
    carried_mbps: Floats
    on: Floats
    neighbours: Floats
    """The share of the band that each cell's interferers use."""
    hour: Indices
    """Of each period."""

    def part(self, cells: Indices) -> "Load":
        return replace(self, **{name: values[cells] for name, values in vars(self).items() if name != "hour"})


class Correction(NamedTuple):
    """The logarithm of the twin's value over the surrogate's, as a cubic in each cell's load."""

    terms: Floats
    """[cell, power]"""

    @classmethod
    def none(cls, cells: int) -> Self:
        return cls(np.zeros((cells, len(_OWN_RIDGE))))

    @classmethod
    def fitted(cls, load: Floats, gap: Floats, weight: Floats, carrier: Indices) -> Self:
        """A cell's curve keeps near to its carrier's, as far as its own runs are noisy."""
        weight, gap = np.where(np.isfinite(gap), weight, 0), np.nan_to_num(gap, posinf=0, neginf=0)
        powers = (load - _MIDDLE)[..., None] ** np.arange(len(_OWN_RIDGE))
        weighted = (powers * weight[..., None]).transpose(0, 2, 1)
        square, sums = weighted @ powers, weighted @ gap[..., None]
        pull, terms = np.linalg.inv(square + _OWN_RIDGE), np.zeros_like(sums)
        for one in np.unique(carrier):
            own = carrier == one
            left = (_OWN_RIDGE @ pull[own] @ square[own]).sum(axis=0) + _CARRIER_RIDGE
            shared = np.linalg.solve(left, (_OWN_RIDGE @ pull[own] @ sums[own]).sum(axis=0))
            terms[own] = pull[own] @ (sums[own] + _OWN_RIDGE @ shared)
        return cls(terms[..., 0])

    def part(self, cells: Indices) -> "Correction":
        return Correction(self.terms[cells])

    def factor(self, load: Floats) -> Floats:
        return np.exp(np.polynomial.polynomial.polyval(load - _MIDDLE, self.terms.T[..., None], tensor=False))


class Surrogate:
    """With these values, under this load."""

    def __init__(self, values: Values, load: Load) -> None:
        self._own = own = Values(*(one[..., None] for one in vars(values).values()))
        self._load, self._same = load, (load.sector[:, None] == np.unique(load.sector)).astype(float)
        # Not all of a slow cell's users back off, so it gains less than in proportion to the rate of video.
        self._video_mbps = _VIDEO_MBPS * (own.video_mbps / _VIDEO_MBPS) ** _VIDEO_POWER
        self._secondary = own.secondary * load.on
        self._pooled_mbps = own.aggregating_share * load.carried_mbps
        heard = own.idle_interference + (1 - own.idle_interference) * load.neighbours
        self._cell_db = _FULL_LOAD_DB + load.gain_db[:, None] + own.cell_db - 10 * np.log10(heard)
        self._users_db = own.users_db + values.hour_db[..., load.hour]
        pooled_db = self._in_sector(self._pooled_mbps * self._users_db) / self._in_sector(
            self._pooled_mbps + 1e-9
        )
        self._own_mbps, self._shared_mbps = map(self._capacity_mbps, (self._users_db, pooled_db))

    def _in_sector(self, values: Floats) -> Floats:
        if self._same.shape[1] == 1:
            return values.sum(axis=-2, keepdims=True)
        return self._same @ (self._same.T @ values)

    def _capacity_mbps(self, users_db: Floats) -> Floats:
        bits = _BIT_PER_HZ * np.log2(1 + np.exp((self._cell_db + users_db) * (_DB_SLOPE * np.log(10) / 10)))
        return bits * self._load.nominal_mhz[:, None] * self._own.width_factor * (1 - self._own.overhead)

    def _with_secondaries(self, link_mbps: Floats) -> Floats:
        return self._in_sector(self._secondary * link_mbps) + (1 - self._secondary) * link_mbps

    def data_load(self) -> Floats:
        """The share of its resource blocks for data that each cell uses."""
        alone = (self._load.carried_mbps - self._pooled_mbps) / self._own_mbps
        pooled = self._pooled_mbps / self._own_mbps
        for turn in range(_TURNS):
            # An aggregating UE's bits divide as the rates that its cells give it.
            spare = 1 - alone - pooled
            slack = (spare + np.sqrt(spare * spare + 0.01)) / 2 + _LEAST_SLACK if turn else 0.5
            link_mbps = 1 / (1 / (self._shared_mbps * slack) + 1 / self._own.peak_rate_mbps)
            users = self._pooled_mbps / self._with_secondaries(link_mbps)
            guests = self._secondary * self._in_sector(users) / self._shared_mbps
            wanted = link_mbps * (guests + (1 - self._secondary) * users / self._own_mbps)
            pooled = pooled + (wanted - pooled) / (1 + wanted / slack * 0.7) if turn else wanted
        # The slowest users back off first, which leaves the cell more efficient.
        share, video_mbps = self._own.aggregating_share, self._video_mbps
        user_mbps = link_mbps + share * (self._with_secondaries(link_mbps) - link_mbps)
        load = (alone + pooled) / (1 + _RELIEF * video_mbps / (video_mbps + _RELIEF_RATE * user_mbps))
        return load / (1 + load**_KNEE) ** (1 / _KNEE)

    def throughput_mbps(self, data_load: Floats) -> Floats:
        """Of each cell's own users, before the export's factor."""
        own, share = self._own, self._own.aggregating_share
        reach_mbps = self._own_mbps + share * (self._with_secondaries(self._own_mbps) - self._own_mbps)
        slack = 1 - data_load + _VIDEO_FLOOR * self._video_mbps / (reach_mbps + self._video_mbps)

        def link_mbps(capacity_mbps: Floats) -> Floats:
            # Users with a peak rate are as a queue with several servers (Sakasegawa, 1977).
            capacity_mbps = _FASTER * capacity_mbps
            servers = np.sqrt(1 + (capacity_mbps / own.peak_rate_mbps) ** 2)
            return capacity_mbps / (servers + (data_load + 1e-9) ** (np.sqrt(2 * servers + 2) - 1) / slack)

        alone_mbps, lent_mbps = link_mbps(self._own_mbps), self._secondary * link_mbps(self._shared_mbps)
        joint_mbps = alone_mbps + _LENT * (self._in_sector(lent_mbps) - lent_mbps)
        return 1 / ((1 - share) / alone_mbps + share / joint_mbps + _BURST_S_PER_MBIT)

    def cqi(self) -> Floats:
        return self._own.cqi_offset + _CQI_PER_DB * (self._cell_db + self._users_db)
