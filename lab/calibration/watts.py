"""A calibration's radio units, and their watts if the export has energy."""

from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from celltwin.common.arrays import Floats, Indices, Mask
from celltwin.common.errors import some
from celltwin.common.times import HOUR_MS
from celltwin.data.counters import Counters
from celltwin.lab.calibration.cells import GUESSED
from celltwin.lab.calibration.measured import FEWEST_PERIODS, Measured
from celltwin.twin.layout import Layout
from celltwin.twin.loader import load_scenario
from celltwin.twin.power import RadioUnit, radio_units
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Energy

Raw = dict[str, Any]
_NOISE = 0.03
"""Of a reading. Those further off than this count for less."""
_PRIOR_SPREAD = 0.5
"""By this much the cost of load, and the saving of sleep, may differ from the usual share of idle power."""
_REWEIGHTINGS = 5
_PLAUSIBLE = (0.1, 20)
"""Times the usual idle power. Beyond it, the counter has another unit or meaning."""


def with_units(raw: Raw, cells: pd.DataFrame) -> Raw:
    """A guessed frequency is no reason to think that carriers share amplifiers."""
    guessed = cells["cell"][["frequency_mhz" in marks.split() for marks in cells[GUESSED]]].tolist()
    if not guessed or Energy.model_validate(raw.get("energy", {})).model == "earth":
        return raw
    return _with_tables(raw, {"guessed": {"cells": guessed, "shared": False}})


def _with_tables(raw: Raw, tables: Raw) -> Raw:
    """Those that are there already come last, so that what the user gave wins."""
    energy = raw.get("energy", {})
    return raw | {"energy": energy | {"units": tables | energy.get("units", {})}}


def with_watts(
    raw: Raw, folder: Path, counters: Counters, measured: Measured, notes: list[str]
) -> tuple[Raw, dict[str, float] | None]:
    """The scenario with fitted watts, and their mean error on the held-out days beside a simple rival's."""
    if "energy_kwh" not in counters.table:
        return raw, None
    resolved = resolve_scenario(load_scenario(raw, folder=folder))
    if (model := resolved.scenario.energy.model) != "measured":
        notes.append(f'The export\'s energy was not fitted, since energy.model is "{model}".')
        return raw, None
    layout, grid, units = resolved.layout, counters.grid, list(radio_units(resolved))
    rows = pd.Index(grid.cells).get_indexer(layout.cell_names)
    kwh, prb, on = (
        grid.spread(column)[rows]
        for _, column in counters.table.reindex(columns=["energy_kwh", "prb_utilisation", "on"]).items()
    )
    read_w = np.where(kwh > 0, kwh * 1000 * HOUR_MS / grid.step_ms, np.nan)
    on = np.where(counters.off[rows], 0, np.nan_to_num(on, nan=1))
    prb = np.where(on > 0, prb, 0)
    used, early = grid.times >= measured.times[0], grid.times < measured.times[measured.split]
    given = _cells_with_watts(resolved.scenario.energy, layout)
    tables, tested, doubtful = Raw(), [], []
    for own, readings in _meters(layout, units, read_w):
        watts = read_w[readings].sum(axis=0)
        terms = np.sum([_terms(unit, prb, on) for unit in own], axis=0)
        known = used & np.isfinite(watts + terms.sum(axis=1))
        if known.sum() < FEWEST_PERIODS:
            continue
        idle, load, saving = _factors(terms[known], watts[known])
        if not _PLAUSIBLE[0] <= idle <= _PLAUSIBLE[1]:
            doubtful.append(layout.cell_names[readings[0]])
            continue
        for unit in (unit for unit in own if given.isdisjoint(unit.cells)):
            names, idle_w = [layout.cell_names[c] for c in unit.cells], idle * unit.idle_w
            table = tables[names[0]] = {
                "cells": names,
                "full_w": round(idle_w + load * (unit.full_w - unit.idle_w), 1),
                "idle_w": round(idle_w, 1),
                "sleep_w": round(max(idle_w - saving * (unit.idle_w - unit.sleep_w), 0.0), 1),
            }
            if len(dbm := np.unique(resolved.values["tx_power_dbm"][unit.cells])) == 1:
                table["at_dbm"] = float(dbm[0])
        if (known & early).sum() >= FEWEST_PERIODS and (known & ~early).any():
            tested.append(_errors(terms, watts, known & early, known & ~early, grid.times.astype(np.int64)))
    errors = dict(zip(("error", "same_hour_error"), np.mean(tested, axis=0), strict=True)) if tested else None
    notes += _notes(len(tables), len(units), errors, doubtful)
    return _with_tables(raw, tables) if tables else raw, errors


def _cells_with_watts(energy: Energy, layout: Layout) -> set[int]:
    own = {name: unit for name, unit in energy.units.items() if unit.full_w or unit.idle_w or unit.sleep_w}
    return {c for name, unit in own.items() for c in layout.select(unit.cells or name).tolist()}


def _meters(
    layout: Layout, units: list[RadioUnit], read_w: Floats
) -> list[tuple[list[RadioUnit], list[int]]]:
    """The units that are metered together, and the cells whose readings add up to their energy.

    A reading that cells of a site repeat is theirs together, and a site's only one is the whole site's.
    """
    alike, reporting = defaultdict[Hashable, list[int]](list), np.isfinite(read_w).any(axis=1)
    for c in np.flatnonzero(reporting).tolist():
        alike[layout.site[c], np.nan_to_num(read_w[c]).tobytes()].append(c)
    lone = np.flatnonzero(np.bincount(layout.site, reporting) == 1)
    groups = [*alike.values(), *(unit.cells for unit in units)]
    groups += [np.flatnonzero(layout.site == site).tolist() for site in lone]
    pairs = np.array([(group[0], c) for group in groups for c in group]).T
    links = coo_array((np.ones(pairs.shape[1]), pairs), (len(read_w), len(read_w)))
    meter = connected_components(links, directed=False)[1]
    found = defaultdict[int, tuple[list[RadioUnit], list[int]]](lambda: ([], []))
    for unit in units:
        found[meter[unit.cells[0]]][0].append(unit)
    for first, *_ in alike.values():
        found[meter[first]][1].append(first)
    return [(own, readings) for own, readings in found.values() if readings]


def _terms(unit: RadioUnit, prb: Floats, on: Floats) -> Floats:
    """[period, 3]: the usual unit's idle watts, what its load adds, and what its sleep takes off."""
    load, asleep = unit.radiated_w @ prb[unit.cells] / unit.radiated_w.sum(), 1 - on[unit.cells].max(axis=0)
    spans_w = unit.idle_w, unit.full_w - unit.idle_w, unit.sleep_w - unit.idle_w
    return np.c_[np.ones_like(load), load, asleep] * spans_w


def _factors(terms: Floats, watts: Floats) -> list[float]:
    """On each of the terms. One that the record does not show follows the first."""
    prior = terms[0, 0] * _NOISE / _PRIOR_SPREAD * np.array([[1, -1, 0], [1, 0, -1]])
    weight = np.ones(len(watts))
    for _ in range(_REWEIGHTINGS):  # Huber's loss
        factors = nnls(np.r_[terms * weight[:, None], prior], np.r_[watts * weight, 0, 0])[0]
        weight = np.maximum(abs(terms @ factors - watts) / (_NOISE * np.median(watts)), 1) ** -0.5
    return [float(factor) for factor in factors]


def _errors(terms: Floats, watts: Floats, fitted: Mask, tested: Mask, time_ms: Indices) -> list[float]:
    """Given the measured PRB use, and of the mean at that hour of the day."""
    hour = time_ms // HOUR_MS % 24
    usual_w = pd.Series(watts[fitted]).groupby(hour[fitted]).mean()
    guesses = (
        terms[tested] @ _factors(terms[fitted], watts[fitted]),
        usual_w.reindex(hour[tested], fill_value=usual_w.mean()).to_numpy(),
    )
    return [float(abs(guess - watts[tested]).sum() / watts[tested].sum()) for guess in guesses]


def _notes(fitted: int, units: int, errors: dict[str, float] | None, doubtful: list[str]) -> list[str]:
    notes = [f"Watts were fitted to the export's energy for {fitted:,} of {units:,} radio units."]
    if errors:
        notes[0] += (
            f" Given the PRB use of the held-out days, they are off by {errors['error']:.1%}, "
            f"and the mean of the same hour by {errors['same_hour_error']:.1%}."
        )
    if doubtful:
        notes.append(
            f"The energy of {some(doubtful)} is far from any radio's, and was left out. "
            "Give its unit with --map energy_kwh=COLUMN:UNIT."
        )
    return notes
