"""Runs a calibrated twin on given demand, in windows that stand for its periods."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array, diags_array, eye_array

from celltwin.common.arrays import Floats, Indices, Mask, Times
from celltwin.common.times import SECOND_MS
from celltwin.data.tidy import write_table
from celltwin.lab.calibration.measured import Kpis
from celltwin.lab.calibration.shutdowns import shutdowns
from celltwin.twin.counters import Meter
from celltwin.twin.engine import Twin
from celltwin.twin.kernels import state
from celltwin.twin.loader import load_scenario
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.static_tables import forget_static_tables
from celltwin.twin.threads import in_threads
from celltwin.twin.units import format_span

_COUNTERS = ("dl_volume_mb", "prb_utilisation", "user_throughput_mbps", "connected_users", "cqi", "handovers")
_SHORTEST_WINDOW_MS = 20 * SECOND_MS
_STAYERS, _LEAST_FACTOR, _MOST_FACTOR = 10, 0.3, 2.5


@dataclass(frozen=True)
class Played:
    """Pooled over some runs, as [cell, period]."""

    kpis: Kpis
    kept: Floats
    """The share of what users wanted that they did not give up."""
    served_by: csr_array
    """[group, cell]: where each cell's group of users was connected, in shares."""


@dataclass(frozen=True)
class Stretch:
    """Some periods, with the Mbit/s that each cell's group of users wants, and which cells are on."""

    cells: list[str]
    times: Times
    step_ms: int
    demand_mbps: Floats
    on: Mask

    def window_ms(self, scenario: Scenario, files: float) -> int:
        """The window with which a run has about this many files."""
        file_mbit = np.array([8 * np.mean(scenario.ues[name].file_mb) for name in self.cells])
        per_s = (self.demand_mbps.sum(axis=1) / file_mbit).sum() + 1e-9
        return int(min(max(round(files / per_s) * SECOND_MS, _SHORTEST_WINDOW_MS), self.step_ms))


def play(scenario: Scenario, stretch: Stretch, files: float, seeds: Sequence[int]) -> Played:
    """Each seed has about `files` files."""
    with TemporaryDirectory() as folder:
        trace, cells = Path(folder, "demand.parquet"), np.array(stretch.cells)
        rows = {"time": np.tile(stretch.times, len(cells)), "cell": cells.repeat(len(stretch.times))}
        write_table(pd.DataFrame(rows | {"demand": stretch.demand_mbps.ravel()}), trace)
        ready = _following(scenario, stretch, trace, stretch.window_ms(scenario, files))
        first = Twin(ready, seed=seeds[0])  # Here, so that the threads share what it builds.
        runs = in_threads(
            lambda seed: _run(first if seed == seeds[0] else Twin(ready, seed=seed), stretch), seeds
        )
        forget_static_tables(first.resolved)
    totals = np.sum([own for own, _ in runs], axis=0)
    meter = Meter(first, _indices(first, stretch), [*_COUNTERS, "backed_off_mb"])
    volume_mb, prb, mbps, connected, cqi, handovers, lost_mb = np.stack(list(map(meter.values, totals)), -1)
    # A cell's own mean steadies the periods in which it carried little.
    wanted_mb, calm = volume_mb + lost_mb + 1e-9, 0.2
    lost = (lost_mb + calm * lost_mb.mean(axis=1, keepdims=True)) / (
        wanted_mb + calm * wanted_mb.mean(axis=1, keepdims=True)
    )
    seen = sum(own for _, own in runs) + _STAYERS * eye_array(len(cells))
    per_run_s = len(seeds) * stretch.step_ms / SECOND_MS
    mbps = np.where(mbps > 0, mbps, np.nan)  # Users may wait in a cell that sends nothing.
    kpis = Kpis(8 * volume_mb / per_run_s, prb, mbps, connected, cqi, handovers / per_run_s)
    return Played(kpis, 1 - lost, csr_array(diags_array(1 / seen.sum(axis=1)) @ seen))


def _following(scenario: Scenario, stretch: Stretch, trace: Path, window_ms: int) -> Scenario:
    period = format_span(stretch.step_ms)
    own: dict[str, Any] = {
        name: {"trace_cell": name, "offered_mbps": 1 / max(scenario.ues[name].per_sector or 0, 1)}
        for name in stretch.cells
    }
    changes = [one for one in scenario.changes if not one.with_trace]
    recorded = shutdowns(stretch, resolve_scenario(scenario).layout)
    return load_scenario(
        scenario.model_copy(update={"changes": changes}),
        {
            "start": stretch.times[0].astype("datetime64[s]").item(),
            "duration": format_span(len(stretch.times) * stretch.step_ms),
            "demand": {"trace": str(trace), "normalise": False},
            "ues": own,
            "changes": {str(len(changes) + n): one for n, one in enumerate(recorded)},
            "roles.balancer.period": period,
            "training_window": format_span(window_ms),
        },
    )


def _indices(twin: Twin, stretch: Stretch) -> Indices:
    return np.array([twin.layout.cell_index[name] for name in stretch.cells])


def _run(twin: Twin, stretch: Stretch) -> tuple[Floats, coo_array]:
    """The change of the totals [period, cell, total], and the connected UEs seen [group, cell]."""
    cells, ue = _indices(twin, stretch), twin.memory["ue"]
    meter, number = Meter(twin, cells), {name: n for n, name in enumerate(stretch.cells)}
    row = np.array([number.get(name, -1) for name in twin.scenario.ues])[ue["group"]]
    column = np.array([number.get(name, -1) for name in twin.layout.cell_names])
    totals, pairs = [meter.totals()], []
    for _ in stretch.times:
        twin.advance(twin.next_multiple_ms(stretch.step_ms))
        totals.append(meter.totals())
        connected = ue["phase"] >= state.CONNECTED
        pairs.append([row[connected], column[ue["cell"][connected]]])
    found = np.concatenate(pairs, axis=1)
    found = found[:, found.min(axis=0) >= 0]
    return np.diff(totals, axis=0), coo_array((np.ones(found.shape[1]), found), (len(cells), len(cells)))


def demand_for(carried_mbps: Floats, unit: Indices, kept: Floats, served_by: csr_array) -> Floats:
    """What each group must want, for each `unit` of cells to carry as much as these do together.

    Users give some up, and a cell's group is in part served by its neighbours.
    """
    of_unit = csr_array((np.ones(len(unit)), (unit, np.arange(len(unit)))))
    told_mbps, factor = of_unit @ carried_mbps, np.ones_like(carried_mbps)
    for _ in range(12):
        reached_mbps = of_unit @ (served_by.T @ (carried_mbps * factor * kept))
        factor = (factor * (told_mbps / (reached_mbps + 1e-12))[unit]).clip(_LEAST_FACTOR, _MOST_FACTOR)
    return carried_mbps * factor
