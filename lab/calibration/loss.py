"""What the fit minimises: robust errors of PRB use, throughput and CQI, plus the priors."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from celltwin.common.arrays import Floats, Indices
from celltwin.lab.calibration.priors import CELL_HOURS, SECTOR_HOURS, Unknowns
from celltwin.lab.calibration.surrogate import Correction, Load, Surrogate, Values

_PRB_ERROR, _PRB_ERROR_OF_LOAD, _THROUGHPUT_ERROR, _CQI_ERROR = 0.008, 0.07, 0.08, 1.5
"""Errors beyond these count in proportion to their size, and not to its square."""
_STEP, _MOST_STEPS, _FLAT = 1e-4, 25, 0.4


@dataclass(frozen=True)
class Evidence:
    """Counters as [cell, period], with NaN where there are none. `load` has each period's parts in turn."""

    load: Load
    prb: Floats
    throughput_mbps: Floats
    cqi: Floats
    weight: Floats
    day: Indices
    """Of each period. A day's errors in one cell go together."""
    corrections: tuple[Correction, Correction]
    """Of the load and of the throughput."""

    def part(self, cells: Indices) -> "Evidence":
        own = {name: getattr(self, name)[cells] for name in ("prb", "throughput_mbps", "cqi", "weight")}
        corrections = self.corrections[0].part(cells), self.corrections[1].part(cells)
        return replace(self, load=self.load.part(cells), corrections=corrections, **own)

    def expected(self, values: Values) -> tuple[Floats, Floats, Floats]:
        """PRB use, throughput and CQI."""
        model, overhead, periods = Surrogate(values, self.load), values.overhead[..., None], len(self.day)

        def mean(parts: Floats) -> Floats:
            return parts.reshape(*parts.shape[:-1], periods, -1).mean(axis=-1)

        load = model.data_load()
        load = (load * self.corrections[0].factor(load)).clip(max=1)
        prb = overhead + (1 - overhead) * mean(load)
        mbps = model.throughput_mbps(load) * self.corrections[1].factor(load)
        volume = self.load.carried_mbps + 1e-9
        return (
            prb,
            values.throughput_factor[..., None] * mean(volume) / mean(volume / mbps),
            mean(model.cqi()),
        )

    def errors(self, values: Values) -> Floats:
        """[..., cell, counter and period], in units of the usual error. 0 where nothing was measured."""
        prb, mbps, cqi = self.expected(values)
        errors = (
            (prb - self.prb) / (_PRB_ERROR + _PRB_ERROR_OF_LOAD * np.nan_to_num(self.prb)),
            np.log(mbps / self.throughput_mbps) / _THROUGHPUT_ERROR,
            (cqi - self.cqi) / _CQI_ERROR,
        )
        return np.nan_to_num(np.concatenate(errors, axis=-1))


class Loss:
    """Over the unknowns of some whole sectors, and with `shared` over those of the network too."""

    def __init__(self, unknowns: Unknowns, evidence: Evidence, cells: Indices, *, shared: bool) -> None:
        self._unknowns, self._evidence, self._cells = unknowns, evidence.part(cells), cells
        self._shared = len(unknowns.shared) * shared
        self._weight = np.tile(self._evidence.weight, 3)
        sector = self._evidence.load.sector
        self._sectors = [np.flatnonzero(sector == one) for one in np.unique(sector)]
        self.start = np.r_[unknowns.shared[: self._shared], unknowns.own[cells].ravel()]
        # Sectors do not touch, so one trial can move an unknown in each.
        kinds = unknowns.own.shape[1]
        self._columns = [
            np.r_[: self._shared, self._shared + (kinds * own[:, None] + np.arange(kinds)).ravel()]
            for own in self._sectors
        ]
        self._trials = np.zeros((1 + max(map(len, self._columns)), len(self.start)))
        for columns in self._columns:
            self._trials[1 + np.arange(len(columns)), columns] = _STEP
        self._linearised = lru_cache(1)(self._linearise)

    def split(self, x: Floats) -> tuple[Floats, Floats]:
        """Into the shared unknowns and these cells' own."""
        own = x[..., self._shared :].reshape(*x.shape[:-1], len(self._cells), -1)
        return x[..., : self._shared] if self._shared else self._unknowns.shared, own

    def _errors(self, x: Floats) -> Floats:
        return self._evidence.errors(self._unknowns.values(self._cells, *self.split(x)))

    def _value(self, x: Floats) -> float:
        return float((self._weight * (np.sqrt(1 + self._errors(x) ** 2) - 1)).sum() + x @ x / 2)

    def _linearise(self, key: bytes) -> tuple[Floats, Floats]:
        """The gradient of the errors' part by [cell, day], and the Gauss-Newton curvature of the whole."""
        x = np.frombuffer(key)
        errors = self._errors(x + self._trials)
        slopes, weight = (errors[1:] - errors[0]) / _STEP, self._weight / np.sqrt(1 + errors[0] ** 2)
        day = np.tile(self._evidence.day, 3)
        by_day = (day[:, None] == np.unique(day)).astype(float)
        pulls, curvature = np.zeros((len(x), len(self._cells), by_day.shape[1])), np.eye(len(x))
        for own, columns in zip(self._sectors, self._columns, strict=True):
            local = slopes[: len(columns), own]
            pulls[np.ix_(columns, own)] = (local * weight[own] * errors[0, own]) @ by_day
            local = (local * np.sqrt(weight[own])).reshape(len(columns), -1)
            curvature[np.ix_(columns, columns)] += local @ local.T
        return pulls, curvature

    def minimise(self) -> float:
        """Moves the unknowns to the best values, and returns the loss there."""
        losses = [self._value(self.start)]

        def stop_when_flat(intermediate_result: OptimizeResult) -> None:
            losses.append(intermediate_result.fun)
            if 0 < losses[-2] - losses[-1] < _FLAT * len(self._sectors) ** 0.5:
                raise StopIteration

        self.start = minimize(
            self._value,
            self.start,
            method="trust-exact",
            jac=lambda x: self._linearised(x.tobytes())[0].sum(axis=(1, 2)) + x,
            hess=lambda x: self._linearised(x.tobytes())[1],
            callback=stop_when_flat,
            options={"maxiter": _MOST_STEPS, "initial_trust_radius": 3},
        ).x
        self._unknowns.shared, self._unknowns.own[self._cells] = self.split(self.start)
        return self._value(self.start)

    def fit_hours(self) -> None:
        """One Gauss-Newton step for each cell's own daily swing, which would treble the others' unknowns."""
        unknowns, load = self._unknowns, self._evidence.load
        values, steps = (
            unknowns.values(self._cells),
            np.zeros((1 + max(map(len, self._sectors)), len(self._cells))),
        )
        for own in self._sectors:
            steps[1 + np.arange(len(own)), own] = _STEP
        errors = self._evidence.errors(replace(values, users_db=values.users_db + steps))
        slopes, weight = (errors[1:] - errors[0]) / _STEP, self._weight / np.sqrt(1 + errors[0] ** 2)
        shapes = np.tile(unknowns.hour_shapes[:, load.hour[:: len(load.hour) // len(self._evidence.day)]], 3)
        for own in self._sectors:
            waves = unknowns.own_hours[self._cells[own]].ravel()
            local = (slopes[: len(own), None, own] * shapes[:, None]).reshape(len(waves), -1)
            usual = np.linalg.inv(SECTOR_HOURS**2 + CELL_HOURS**2 * np.eye(len(own)))
            usual, weighted = np.kron(usual, np.eye(len(shapes))), local * weight[own].ravel()
            waves -= np.linalg.solve(
                weighted @ local.T + usual, weighted @ errors[0, own].ravel() + usual @ waves
            )
            unknowns.own_hours[self._cells[own]] = waves.reshape(len(own), -1)

    def covariance(self) -> Floats:
        """Of the unknowns, around the best values."""
        return np.linalg.inv(self._linearised(self.start.tobytes())[1])

    def draw_changes(self, rng: np.random.Generator, count: int) -> Floats:
        """How far the best values might move, on other days like these and with other usual values."""
        pulls, curvature = self._linearised(self.start.tobytes())
        signs = rng.choice([-1.0, 1.0], (*pulls.shape[1:], count))
        pushes = np.tensordot(pulls, signs, 2) + rng.standard_normal((len(self.start), count))
        return np.linalg.solve(curvature, pushes).T
