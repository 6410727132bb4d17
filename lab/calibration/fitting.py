"""Fits the surrogate to the counters, and in turn corrects it by runs of the twin at the values found."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from typing import Self

import numpy as np

from celltwin.common.arrays import Floats, Indices, Mask
from celltwin.common.times import DAY_MS, HOUR_MS
from celltwin.lab.calibration.layers import Layers
from celltwin.lab.calibration.loss import Evidence, Loss
from celltwin.lab.calibration.measured import Kpis, Measured, hours_of
from celltwin.lab.calibration.model import Draft
from celltwin.lab.calibration.playing import Played, Stretch, demand_for, play
from celltwin.lab.calibration.priors import Unknowns
from celltwin.lab.calibration.shares import latest_regime, recency
from celltwin.lab.calibration.surrogate import Correction, Load, Surrogate, Values
from celltwin.lab.calibration.twins import Plausible
from celltwin.lab.calibration.widths import Widths

ROUNDS = 3
_JOINT_SECTORS = 12
"""These decide what all cells share. Each of the others is then fitted alone, so that cost is linear."""
_MOST_POINTS, _FEWEST_PERIODS = 12_000, 48
_PERIOD_WEIGHT, _HALF_LIFE_MS, _EARLIER_REGIME = 0.4, 5 * DAY_MS, 0.5
"""Hours that follow one another say much the same, so each counts for less than one."""
_MORE_ROUNDS, _FEW_CELLS, _SETTLED_DB, _NEAR_DB = 3, 100, 0.5, 2.5
_CLEARLY_BETTER = 10
_PROBED_GROWTHS = (1, 1.2, 1.45)
_FILES_A_CELL, _MOST_FILES, _OLDER_ROUND = 16_000, 1_200_000, 0.7
_SPEED_RANGE_MPS = (0.5, 15.0)


class Fitting:
    """Call `settle_layers`, and then `refine`."""

    def __init__(self, measured: Measured, draft: Draft) -> None:
        self._measured, self.draft = measured, draft
        self._layers = layers = Layers.of(draft, measured)
        self.unknowns = Unknowns(
            layers.carrier, layers.nominal_mhz, layers.aggregating_share, measured.load_by_hour, layers.fixed
        )
        self._corrections = Correction.none(len(measured.on)), Correction.none(len(measured.on))
        self._probes: list[tuple[Floats, ...]] = []
        self._probed_db: list[Floats] = []
        self._played: Played | None = None
        self._data_load = np.full(measured.on.shape, 0.3)
        self._losses: list[tuple[Indices, Loss]] = []
        self._widths: Widths | None = None

    def settle_layers(self, end: int) -> None:
        """Decides what a twin cannot have by halves: which carriers are secondary, and their widths."""
        unknowns, carrier = self.unknowns, self._layers.carrier
        self._minimise(end, joint_only=True)
        least = self._minimise(end, joint_only=True)
        # An operator keeps a thin layer out of aggregation, if any.
        by_volume = np.argsort(np.bincount(carrier, self._measured.filled_mbps[:, :end].sum(axis=1)))
        for one in by_volume[:-1] if self._layers.aggregating_share.any() else ():
            before = unknowns.shared.copy(), unknowns.own.copy(), unknowns.secondary, self._data_load
            unknowns.secondary = unknowns.secondary & (carrier != one)
            if (loss := self._minimise(end, joint_only=True)) > least - _CLEARLY_BETTER:
                unknowns.shared, unknowns.own, unknowns.secondary, self._data_load = before
                break
            least = loss
        self._settle_widths(end)
        self._minimise(end)

    def _settle_widths(self, end: int) -> None:
        unknowns, free = self.unknowns, self._layers.fixed["width_factor"]
        if not np.isnan(free).any():
            return
        loose = self._at_widths(free, end)
        self._widths = self._layers.weigh_widths(self.draft, loose.unknowns, loose._losses[0][1].covariance())
        self.draft = self._layers.with_likeliest(self._widths, self.draft)
        self._layers = layers = Layers.of(self.draft, self._measured)
        unknowns.nominal_mhz, unknowns.fixed["width_factor"] = layers.nominal_mhz, np.ones(len(free))
        unknowns.shared[unknowns.width_places(self._widths.carriers)] = 0

    def refine(self, end: int, rounds: int, advance: Callable[[], None]) -> None:
        """On the periods before `end`. A small network gets more rounds while its values still move."""
        if self._probes:  # The periods have changed.
            self._minimise(end, joint_only=True)
        for number in range(rounds + _MORE_ROUNDS * (len(self._measured.on) <= _FEW_CELLS)):
            if number >= rounds and abs(self._offsets_db() - self._probed_db[-1]).mean() < _SETTLED_DB:
                break
            self._probe(end)
            if len(self._probes) == 1:  # Uncorrected, the surrogate's own error passes for a width.
                self._settle_widths(end)
            self._minimise(end)
            if number < rounds:
                advance()

    def _offsets_db(self) -> Floats:
        values = self.unknowns.values()
        return values.cell_db + values.users_db

    @property
    def probed(self) -> Kpis:
        """The twin's latest run, from quiet to overloaded."""
        assert self._played
        return self._played.kpis

    def evidence(self, periods: Indices, end: int) -> Evidence:
        measured, kpis = self._measured, self._measured.kpis[:, periods]
        age_ms = (end - periods).clip(0) * measured.step_ms
        weight = _PERIOD_WEIGHT * 0.5 ** (age_ms / _HALF_LIFE_MS) * min(measured.step_ms / HOUR_MS, 4) ** 0.5
        weight = weight * np.where(latest_regime(measured, end)[:, periods], 1, _EARLIER_REGIME)
        shape = measured.day_shape
        load = self._load(
            np.kron(measured.filled_mbps[:, periods], shape),
            measured.on[:, periods].repeat(len(shape), axis=1),
            np.kron(self._data_load[:, periods], shape).clip(max=1),
            measured.hour[periods].repeat(len(shape)),
        )
        day = periods * measured.step_ms // min(DAY_MS, end * measured.step_ms // 4)
        return Evidence(load, kpis.prb, kpis.throughput_mbps, kpis.cqi, weight, day, self._corrections)

    def _load(self, carried_mbps: Floats, on: Mask, data_load: Floats, hour: Indices) -> Load:
        layers = self._layers
        heard = layers.interferers @ (data_load * on)
        return Load(
            self._measured.sector, layers.nominal_mhz, layers.gain_db, carried_mbps, on * 1.0, heard, hour
        )

    def _blocks(self) -> list[Indices]:
        """The cells of the sectors that are fitted together, and then those of each other sector."""
        sector, carrier = self._measured.sector, self._layers.carrier
        told = np.isfinite(self._measured.kpis.prb).sum(axis=1)
        order = np.lexsort((np.random.default_rng(0).random(len(sector)), -told))
        # Each carrier's cells in turn, so that none is left out.
        turn = np.zeros(len(order), int)
        for one in np.unique(carrier):
            turn[carrier[order] == one] = np.arange((carrier == one).sum())
        sectors = list(dict.fromkeys(sector[order[np.argsort(turn, kind="stable")]].tolist()))
        joint = np.flatnonzero(np.isin(sector, sectors[:_JOINT_SECTORS]))
        return [joint, *(np.flatnonzero(sector == one) for one in sectors[_JOINT_SECTORS:])]

    def _minimise(self, end: int, *, joint_only: bool = False) -> float:
        """Returns the least loss of the sectors that are fitted together."""
        measured, (joint, *others) = self._measured, self._blocks()
        known = np.flatnonzero(np.isfinite(measured.kpis.prb[:, :end]).any(axis=0))
        self._losses, least = [], []
        for blocks, cells in (([joint], len(joint)), ([] if joint_only else others, len(measured.on))):
            most = max(_MOST_POINTS // cells, _FEWEST_PERIODS) // len(measured.day_shape) + 1
            periods = _spread_by_load(measured, known, most)
            evidence = self.evidence(periods, end)
            evidence = replace(evidence, weight=evidence.weight * (len(known) / len(periods)) ** 0.5)
            for block in blocks:
                loss = Loss(self.unknowns, evidence, block, shared=block is joint)
                if self._probes and measured.load_by_hour is not None:
                    loss.fit_hours()
                least.append(loss.minimise())
                self._losses.append((block, loss))
        # Where PRB use is blank, the neighbours' load is what the fit expects.
        prb, overhead = self.expected(np.arange(len(measured.times)), end)[0], self.unknowns.values().overhead
        self._data_load = (prb - overhead[:, None]) / (1 - overhead[:, None])
        return least[0]

    def expected(self, periods: Indices, end: int) -> tuple[Floats, Floats]:
        """The corrected surrogate's PRB use and throughput, from the volumes alone."""
        evidence, found = self.evidence(periods, end), np.zeros((2, len(self._measured.on), len(periods)))
        for cells in self._blocks():
            found[:, cells] = evidence.part(cells).expected(self.unknowns.values(cells))[:2]
        return found[0], found[1]

    def _probe(self, end: int) -> None:
        """Runs the twin on a day of the record's periods, and then on more than its busiest."""
        measured, values, cells = self._measured, self.unknowns.values(), len(self._measured.on)
        stretch = _probing_stretch(measured, end, np.random.default_rng(len(self._probes)))
        if self._played:
            demand_mbps = demand_for(
                stretch.demand_mbps, np.arange(cells), np.ones(1), self._played.served_by
            )
            stretch = replace(stretch, demand_mbps=demand_mbps)
        seeds = 8 if cells * _FILES_A_CELL < _MOST_FILES else 2
        files, first = min(cells * _FILES_A_CELL, _MOST_FILES) / seeds, 1000 + 10 * len(self._probes)
        scenario = self.draft.scenario(values, end)
        self._played = played = play(scenario, stretch, files, range(first, first + seeds))
        self._correct(values, stretch, played)
        if len(self._probes) < ROUNDS:
            self._follow_handovers(played, end)

    def _correct(self, values: Values, stretch: Stretch, played: Played) -> None:
        twin, overhead = played.kpis, values.overhead[:, None]
        true_load = ((twin.prb - overhead) / (1 - overhead)).clip(1e-4, 1)
        load = self._load(twin.carried_mbps, stretch.on, true_load, hours_of(stretch.times))
        own_load, own_mbps = np.zeros((2, *true_load.shape))
        for cells in self._blocks():
            model = Surrogate(self.unknowns.values(cells), load.part(cells))
            own_load[cells], own_mbps[cells] = model.data_load(), model.throughput_mbps(true_load[cells])
        true_mbps = twin.throughput_mbps / values.throughput_factor[:, None]
        busy = twin.carried_mbps / (twin.carried_mbps.mean(axis=1, keepdims=True) + 1e-9)
        gaps = np.log(true_load / own_load.clip(1e-4)), np.log(true_mbps / own_mbps)
        self._probes.append(
            (own_load, true_load, *gaps, 2 * busy**0.5 * stretch.on, twin.throughput_mbps, played.kept)
        )
        own_load, true_load, load_gap, mbps_gap, weight, *_ = np.concatenate(self._probes, axis=2)
        # An earlier run tells the less, the further a cell's values have moved since.
        self._probed_db.append(self._offsets_db())
        moved_db = np.transpose(self._probed_db) - self._probed_db[-1][:, None]
        worth = _OLDER_ROUND ** np.arange(len(self._probes))[::-1] * np.exp(-((moved_db / _NEAR_DB) ** 2))
        weight = weight * worth.repeat(busy.shape[1], axis=1)
        self._corrections = (
            Correction.fitted(own_load, load_gap, weight, self._layers.carrier),
            Correction.fitted(true_load, mbps_gap, weight, self._layers.carrier),
        )

    def _follow_handovers(self, played: Played, end: int) -> None:
        """UEs hand over about in proportion to their speed."""
        real, twin = self._measured.kpis[:, :end], played.kpis
        known = np.isfinite(real.handovers_per_s + real.carried_mbps)
        if known.any() and twin.handovers_per_s.sum() > 0:
            wanted = real.handovers_per_s[known].sum() / real.carried_mbps[known].sum()
            speed_mps = self.draft.speed_mps * wanted * twin.carried_mbps.sum() / twin.handovers_per_s.sum()
            self.draft = replace(self.draft, speed_mps=round(float(np.clip(speed_mps, *_SPEED_RANGE_MPS)), 1))

    def demand_mbps(self, end: int) -> Floats:
        """[group, period]: what users wanted over the whole record, of which they gave some up."""
        assert self._played
        measured, everything = self._measured, np.arange(len(self._measured.times))
        mbps, kept = (one.ravel() for one in np.concatenate(self._probes[-2:], axis=2)[-2:])
        order = np.argsort(mbps)[: np.isfinite(mbps).sum()]
        ends = np.unique(np.geomspace(2, len(order), 16).astype(int))[:-1]  # Finest where most is given up.
        curve = np.array([[mbps[own].mean(), kept[own].mean()] for own in np.split(order, ends)])
        known_mbps = measured.kpis.throughput_mbps
        known_mbps = np.where(np.isnan(known_mbps), self.expected(everything, end)[1], known_mbps)
        cells = np.arange(len(measured.on))
        return demand_for(
            measured.filled_mbps, cells, np.interp(known_mbps, *curve.T), self._played.served_by
        )

    def plausible(self, count: int) -> Plausible:
        """Other values that the counters allow, in opposite pairs, and other widths."""
        rng, unknowns = np.random.default_rng(0), self.unknowns
        shared, own = (
            np.zeros((count // 2, *unknowns.shared.shape)),
            np.zeros((count // 2, *unknowns.own.shape)),
        )
        for number, (cells, loss) in enumerate(self._losses):
            moved, own[:, cells] = loss.split(loss.draw_changes(rng, count // 2))
            shared = shared if number else moved
        values = [
            unknowns.values(None, unknowns.shared + sign * shared[n], unknowns.own + sign * own[n])
            for n in range(count // 2)
            for sign in (1, -1)
        ]
        present_mhz, end = self.draft.cells["bandwidth_mhz"].to_numpy(), len(self._measured.times)
        mhz = np.tile(present_mhz, (count, 1))
        if self._widths:
            mhz = self._layers.by_cell(self._widths, self._widths.spread_mhz(count), self.draft)
            # A twin changes all the cells of a carrier that have one width, so all must be in doubt.
            carrier = self._layers.carrier
            mhz = np.where(np.isin(carrier, carrier[~self.draft.guessed_widths]), present_mhz, mhz)
        factors, twin = np.unique(mhz / present_mhz, axis=0, return_inverse=True)
        refits = [
            (self if (one == 1).all() else self._at_widths(one, end)).unknowns.values() for one in factors
        ]
        return Plausible(values, mhz, [refits[n] for n in twin.ravel()])

    def _at_widths(self, width_factor: Floats, end: int) -> Self:
        """A copy, fitted anew. Cells beyond those that are fitted together follow their carriers."""
        other = copy(self)
        other.unknowns = deepcopy(self.unknowns)
        other.unknowns.fixed["width_factor"] = width_factor
        other._minimise(end, joint_only=True)
        return other


def _spread_by_load(measured: Measured, periods: Indices, most: int) -> Indices:
    """At most that many, evenly from the quietest to the busiest."""
    ranked = periods[np.argsort(measured.filled_mbps[:, periods].sum(axis=0), kind="stable")]
    return np.unique(ranked[np.rint(np.linspace(0, len(ranked) - 1, most)).astype(int)])


def _probing_stretch(measured: Measured, end: int, rng: np.random.Generator) -> Stretch:
    """Each hour has a period of that hour, if the record has one, and mostly a recent one."""
    parts_mbps = np.kron(measured.filled_mbps[:, :end], measured.day_shape)
    busiest = int(parts_mbps.sum(axis=0).argmax())
    period = np.arange(end).repeat(len(measured.day_shape))
    hours = measured.hour[period[busiest]] - 1 + np.arange(24 + len(_PROBED_GROWTHS))
    chosen, chance = [], recency(measured, end)[period] ** 0.5
    for hour in hours[:24] % 24:
        alike = chance * (measured.hour[period] == hour) * (not measured.pattern)
        chosen.append(rng.choice(len(period), p=(own := alike if alike.any() else chance) / own.sum()))
    chosen += [busiest] * len(_PROBED_GROWTHS)
    times = measured.times[0].astype("datetime64[D]") + hours * np.timedelta64(HOUR_MS, "ms")
    demand_mbps = parts_mbps[:, chosen] * np.r_[np.ones(24), _PROBED_GROWTHS]
    return Stretch(measured.cells, times, HOUR_MS, demand_mbps, measured.on[:, period[chosen]])
