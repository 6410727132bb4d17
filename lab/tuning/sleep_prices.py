"""What it saves and harms to let each cell sleep at each load, and the thresholds that a price on harm picks.

A run with a carrier asleep everywhere scores all sectors at once, so the number of runs does not grow with
the network. Each such step of a ladder adds one carrier, and is set against the step before on the same seed.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import structs

from celltwin.bridge.protocol import CellInfo
from celltwin.common.arrays import Array
from celltwin.controllers.sleep import OVERLOAD, Sectors, Thresholds
from celltwin.lab.studies.statistics import Spread
from celltwin.lab.studies.trial import Score

_BINS, _NEAR_BINS, _LEAST_HARM = 32, 3, 1e-4
_WAKE_AT, _OWN_SLACK, _CHANCE = 0.92, 2.0, 0.02
"""Two factors on a load, and how much a light one varies by chance from one period to the next."""
_MOST_OWN, _MOST_HELPERS = 0.45, 0.35
"""Beyond these a cell would be off for good, on the strength of where a few seeds put its UEs."""
_WAITS_MIN = 10.0, 30.0
"""Before sleeping and before waking. A long wait keeps out bursts at less cost than a high threshold."""


class Record(NamedTuple):
    """Of one arm, each as [seed, period, cell]."""

    prb_utilisation: Array
    on_share: Array
    energy_kwh: Array
    busy_s: Array

    @classmethod
    def of(cls, scores: Sequence[Score]) -> Self:
        shape = len(scores), -1, len(scores[0].cells)
        return cls(*(np.reshape([s.cell_periods[name] for s in scores], shape) for name in cls._fields))


def ladder(cells: Sequence[CellInfo], carriers: Sequence[str], least_width: float) -> list[Array]:
    """The cells that each of these carriers adds to those asleep, as far as the rule lets them."""
    sectors, awake, steps = Sectors(cells), np.ones(len(cells), bool), []
    carrier = np.array([cell.carrier for cell in cells])
    for name in carriers:
        spare = sectors.spare(awake, np.ones(len(cells), bool), least_width)
        step = sectors.first(spare & (carrier == name), sectors.upwards)
        awake &= ~step
        steps.append(np.flatnonzero(step))
    return steps


def harm_for_saving(before: Record, after: Record) -> float:
    """Users' added waiting for each kWh, in the quieter half of the time."""
    waited_s = before.busy_s.sum(axis=2)
    quiet = waited_s <= np.median(waited_s)
    saved_kwh = (before.energy_kwh - after.energy_kwh)[quiet].sum()
    return float((after.busy_s - before.busy_s)[quiet].sum() / saved_kwh) if saved_kwh > 0 else np.inf


def lowered(choice: Mapping[str, Thresholds], factor: float) -> dict[str, Thresholds]:
    """Lower loads hold on any seed, which another price need not."""
    loads = ("sleep_below", "helpers_below", "wake_above")
    scaled = {
        cell: structs.replace(own, **{key: round(factor * getattr(own, key), 2) for key in loads})
        for cell, own in choice.items()
    }
    return {cell: own for cell, own in scaled.items() if own.sleep_below and own.helpers_below}


def _steadied(values: Array, bins: Array, counted: Array) -> Array:
    """Draws each sector's [seed, period, sector] towards all sectors' mean at that load.

    It goes as far as sectors differ by the chance of where their UEs fell (empirical Bayes).
    """
    count = np.bincount(bins[counted], minlength=_BINS).clip(1)
    mean = (np.bincount(bins[counted], values[counted], _BINS) / count)[bins]
    residual = (values - mean) * counted
    size = (np.bincount(bins[counted], abs(residual[counted]), _BINS) / count)[bins]
    by_seed = np.divide(residual, size, out=np.zeros_like(size), where=size > 0).sum(axis=1)
    spread = Spread.of(by_seed.ravel(), np.indices(by_seed.shape)[1].ravel())
    own_part = max(1 - spread.noise / spread.of_means, 0) if spread.of_means > 0 else 1
    return mean * counted + own_part * residual


class Prices:
    """`records` has one more than `steps`: the network as it is comes first."""

    def __init__(self, cells: Sequence[CellInfo], steps: Sequence[Array], records: Sequence[Record]) -> None:
        self._names, self._steps, self._sectors = [cell.name for cell in cells], steps, Sectors(cells)
        sectors, first = self._sectors, records[0]
        load = sectors.sector_load(first.prb_utilisation, first.on_share)
        # TS 28.541 signals whole per cent, so a threshold can tell no finer loads apart.
        self._edges = np.r_[0, np.ceil(100 * np.quantile(load, np.arange(1, _BINS + 1) / _BINS)) / 100]
        bins = np.searchsorted(self._edges[1:-1], load)
        shape = len(steps), sectors.sector.max() + 1, _BINS + 1
        self._saving, self._harm = np.zeros((2, *shape))
        """[step, sector, edge]: shares of the network's energy and waiting, by sleeping below that load."""
        self._loads = np.zeros((4, *shape))
        """Likewise, sums in the bin below: the sector's load, the cell's, its helpers' before and after."""
        for n, (step, before, after) in enumerate(zip(steps, records, records[1:], strict=False)):
            own_bins, counted = bins[..., step], before.on_share[..., step] > 0.5
            place = np.broadcast_to(sectors.sector[step], counted.shape), own_bins + 1
            saved = sectors.summed(before.energy_kwh - after.energy_kwh) / first.energy_kwh.sum()
            # User throughput is bits over waiting, and the bits stay the same.
            waited = sectors.summed(after.busy_s - before.busy_s) / (first.busy_s.sum() or 1)
            for table, values in ((self._saving, saved), (self._harm, waited)):
                np.add.at(table[n], place, _steadied(values[..., step], own_bins, counted))
            awake, used = before.on_share > 0.5, before.prb_utilisation
            helping = np.maximum(
                sectors.helpers_load(after.prb_utilisation, after.on_share > 0.5),
                sectors.helpers_load(used, awake, taking=used),
            )
            seen = load, used, sectors.helpers_load(used, awake), helping
            for table, values in zip(self._loads, seen, strict=True):
                np.add.at(table[n], place, values[..., step].clip(max=1) * counted)
        self._saving, self._harm = self._saving.cumsum(axis=2), self._harm.cumsum(axis=2)

    def _pick(self, price: float) -> Array:
        """[step, sector]: the edge below which it sleeps. A later step sleeps only within an earlier one."""
        worth = self._saving - price * self._harm
        for n in reversed(range(len(worth) - 1)):
            worth[n] += np.maximum.accumulate(worth[n + 1], axis=1)
        edges, top = [], np.full(worth.shape[1], _BINS)
        for step, own in zip(self._steps, worth, strict=True):
            edges.append(np.where(np.arange(_BINS + 1) <= top[:, None], own, -np.inf).argmax(axis=1))
            top[self._sectors.sector[step]] = edges[-1][self._sectors.sector[step]]
        return np.array(edges)

    def _total(self, table: Array, edges: Array) -> float:
        return float(np.take_along_axis(table, edges[..., None], axis=2).sum())

    def milder(self, harm: float, factor: float) -> float:
        """The harm times `factor`, or less until the thresholds change, since they move in steps."""
        before, harm = self.thresholds(harm), harm * factor
        while harm > _LEAST_HARM and self.thresholds(harm) == before:
            harm *= 0.8
        return harm

    def thresholds(self, harm: float) -> dict[str, Thresholds]:
        """Those that save most for this much more waiting, as a share."""
        low, high = 1e-3, 1e4
        for _ in range(24):
            price = (low * high) ** 0.5
            low, high = (price, high) if self._total(self._harm, self._pick(price)) > harm else (low, price)
        chosen = {}
        for n, (step, edges) in enumerate(zip(self._steps, self._pick(high), strict=True)):
            edge = edges[sector := self._sectors.sector[step]]
            near = np.exp(-abs(np.arange(_BINS + 1) - edge[:, None]) / _NEAR_BINS)
            load, *others = (self._loads[:, n, sector] * near).sum(axis=2)
            own, helpers, helping = self._edges[edge] * np.array(others) / load.clip(1e-12)
            helpers = helpers.round(2).clip(0.01, _MOST_HELPERS)
            below = (_OWN_SLACK * own + _CHANCE).round(2).clip(max=_MOST_OWN)
            above = (_WAKE_AT * (np.maximum(helping, helpers) + _CHANCE)).round(2).clip(helpers, OVERLOAD)
            for c, *limits in np.c_[step, below, helpers.round(2), above][edge > 0].tolist():
                chosen[self._names[int(c)]] = Thresholds(*limits, *_WAITS_MIN, n + 1)  # type: ignore[call-arg]
        return chosen
