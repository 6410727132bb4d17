"""`celltwin predict`: a calibrated twin's PRB use and throughput for a table of volumes."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from celltwin.common.arrays import Floats, Indices, Times
from celltwin.common.errors import InputError, nearest_choice, some
from celltwin.common.times import DAY_MS, HOUR_MS, MINUTE_MS
from celltwin.data.counters import Counters, read_counters
from celltwin.data.coverage import Grid
from celltwin.data.tidy import write_table
from celltwin.lab.calibration import calibrating
from celltwin.lab.calibration.measured import Kpis, hours_of
from celltwin.lab.calibration.playing import Stretch
from celltwin.lab.calibration.prediction import Spread, among_awake, pooled, sector_split, simulate
from celltwin.lab.output.console import progress
from celltwin.lab.output.folders import output_folder, read_json
from celltwin.lab.refusals import check_overwrite
from celltwin.lab.reports.prediction import write_prediction_report
from celltwin.twin.loader import load_scenario
from celltwin.twin.plausible import count_twins, plausible_twin
from celltwin.twin.replay import trace_of
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.units import format_span, parse_span_ms

FILE = "predictions.parquet"
GIVEN = ("sector", "cell")
MOST_PERIODS = 10_000
_CARRIED, _FULL = 0.85, 0.95
_FILES_A_POINT, _MOST_FILES, _MANY_CELLS = 4000, 8_000_000, 300


def predict(
    fit: str | Path,
    table: str | Path,
    *,
    given: str = "sector",
    period: str | None = None,
    out: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """A row for each of the table's, with 90 % intervals. `fit` is the folder that `calibrate` wrote.

    The twin is told which cells were on, and the volume of each sector or of each cell. `period`, such as
    "1h", is the time that a row's volume covers.
    """
    check_overwrite(out, overwrite)
    if (given := given.lower()) not in GIVEN:
        raise InputError(f"--given: {given!r} is unknown. {nearest_choice(given, GIVEN)}")
    folder = Path(fit).parent if Path(fit).is_file() else Path(fit)
    if not (folder / calibrating.FILE).is_file():
        raise InputError(
            f"{fit}: there is no {calibrating.FILE}. Give the folder that celltwin calibrate wrote."
        )
    results = read_json(folder / calibrating.FILE, calibrating.FORMAT, calibrating.VERSION)
    scenario = load_scenario(fit if Path(fit).suffix == ".toml" else folder / calibrating.SCENARIO)
    counters = read_counters(
        Path(table), columns=columns, date_order=date_order, decimal=decimal, only=("dl_volume_mb", "on")
    )
    notes = list(counters.notes)
    told, sector, listed = _told(scenario, counters, Path(table), period, notes)
    if given == "sector":
        share = sector_split(scenario, told.cells, hours_of(told.times), sector)
        share = among_awake(scenario, told.cells, share, told.on, sector)
        told = replace(told, demand_mbps=_sums(told.demand_mbps, sector)[sector] * share)

    inputs = [table, *(folder / name for name in (calibrating.FILE, calibrating.SCENARIO))]
    with output_folder(out, [FILE], overwrite=overwrite, inputs=inputs) if out else nullcontext() as work:
        # Each twin has tables of its own, which a large network waits for.
        count = min(count_twins(scenario), 2) if len(sector) > _MANY_CELLS else count_twins(scenario)
        twins = [plausible_twin(scenario, number + 1, unseen=False) for number in range(count)] or [scenario]
        unit, files = sector if given == "sector" else np.arange(len(sector)), _FILES_A_POINT * listed.sum()
        with progress("Predicting", len(twins) + 1) as advance:
            runs = simulate(scenario, twins, told, unit, min(files, _MOST_FILES), advance)
        best = pooled(runs)
        prb, mbps = Spread(**results.get("spreads", {}).get(given, {})).around(best, runs)
        found = {
            "prb_utilisation": best.prb,
            "prb_utilisation_low": prb.low,
            "prb_utilisation_high": prb.high,
        }
        found = {name: values * told.on for name, values in found.items()}
        for suffix, values in (("", best.throughput_mbps), ("_low", mbps.low), ("_high", mbps.high)):
            found[f"user_throughput_mbps{suffix}"] = np.where(told.on, values, np.nan)
        found["dl_volume_mb"] = best.carried_mbps * told.step_ms / 8000
        step, cell = np.nonzero(listed.T)
        predictions = pd.DataFrame(
            {"time": told.times[step], "cell": np.array(told.cells)[cell]}
            | {name: values[cell, step] for name, values in found.items()}
        )
        predictions.attrs["notes"] = notes = [*notes, *scenario.caveats]
        predictions.attrs["warnings"] = warnings = _shortfall(told, best, unit, listed)
        if work:
            write_table(predictions, work / FILE)
            write_prediction_report(work, predictions, given, notes, warnings)
    return predictions


def _shortfall(told: Stretch, best: Kpis, unit: Indices, listed: Floats) -> list[str]:
    wanted, carried = (_sums(own * listed, unit) for own in (told.demand_mbps, best.carried_mbps))
    short = (carried < _CARRIED * wanted) & (_sums((best.prb > _FULL) * listed, unit) > 0)
    if not short.any():
        return []
    return [
        f"In {short.sum():,} of {(wanted > 0).sum():,} cases the twin is full, and carries only "
        f"{carried[short].sum() / wanted[short].sum():.0%} of the volume. If that is not meant, check the "
        "volume's unit and --period."
    ]


def _period_ms(scenario: Scenario, grid: Grid, told_mb: float, usual_mbps: float, notes: list[str]) -> int:
    """The step between the rows, unless they lie further apart than the export's and look like its own."""
    own_ms = scenario.output.interval_ms or HOUR_MS
    choices = {own_ms, DAY_MS, HOUR_MS} if grid.steps == 1 else {grid.step_ms}
    choices |= {own_ms} if grid.step_ms % own_ms == 0 else set()
    gaps = {ms: abs(np.log((8000 * told_mb / ms + 1e-9) / (usual_mbps + 1e-9))) for ms in sorted(choices)}
    period_ms = min(gaps, key=gaps.__getitem__)
    why = ", which makes it most like the usual. --period gives another" * (len(choices) > 1)
    notes.append(f"Each row's volume is taken as that of {format_span(period_ms)}{why}.")
    return period_ms


def _sums(values: Floats, sector: Indices) -> Floats:
    return pd.DataFrame(values).groupby(sector).sum().to_numpy()


def _told(
    scenario: Scenario, counters: Counters, path: Path, period: str | None, notes: list[str]
) -> tuple[Stretch, Indices, Floats]:
    """The volumes, each cell's sector, and where the table has a row."""
    table, layout = counters.table, resolve_scenario(scenario).layout
    if "dl_volume_mb" not in table:
        raise InputError(
            f"{path}: no column has the downlink volume. Name it with --map dl_volume_mb=COLUMN."
        )
    cells, named = [name for name in layout.cell_names if name in scenario.ues], counters.grid.cells
    row = {name.casefold(): number for number, name in enumerate(named)}
    rows = np.array([row.pop(name.casefold(), -1) for name in cells])
    if (rows < 0).all():
        raise InputError(
            f"{path}: none of its cells, {some(list(named))}, is in the fit, which has {some(cells)}."
        )
    if row:
        notes.append(f"The fit lacks {some([named[n] for n in row.values()])}, so those were left out.")
    sector = pd.factorize(layout.sector[[layout.cell_index[name] for name in cells]])[0]

    def spread(grid: Grid) -> tuple[Floats, Floats]:
        volume_mb = np.where((rows >= 0)[:, None], grid.spread(table["dl_volume_mb"])[rows], np.nan)
        return volume_mb, _usual_mbps(scenario, cells, sector, grid.times)

    volume_mb, usual_mbps = spread(grid := counters.grid)
    known = np.isfinite(volume_mb)
    period_ms = (
        _span_ms(period)
        if period
        else _period_ms(scenario, grid, volume_mb[known].sum(), usual_mbps[known].sum(), notes)
    )
    steps = (grid.steps - 1) * grid.step_ms // period_ms + 1
    if steps > MOST_PERIODS or period_ms % MINUTE_MS or (grid.steps > 1 and grid.step_ms % period_ms):
        raise InputError(
            f"{path}: its rows are {format_span(grid.step_ms)} apart, and span {steps:,} periods of "
            f"{format_span(period_ms)}. Periods must be whole minutes that divide that step, and at most "
            f"{MOST_PERIODS:,}. Give another --period, or a part of the table."
        )
    off = counters.off.ravel()[grid.place]
    if period_ms != grid.step_ms:
        cell, step = np.divmod(grid.place, grid.steps)
        grid = Grid(grid.start, period_ms, named, steps, cell * steps + step * grid.step_ms // period_ms)
        volume_mb, usual_mbps = spread(grid)
    listed, off = (grid.marks(own)[rows] & (rows >= 0)[:, None] for own in (np.ones(len(table), bool), off))
    mbps = np.where(off, 0, volume_mb * 8000 / period_ms)

    # A cell that is not told carries what it usually does beside those that are.
    known, usual_mbps = np.isfinite(mbps), usual_mbps * ~off
    sums = [_sums(np.where(known, own, 0), sector) for own in (mbps, usual_mbps)]
    overall = sums[0].sum(axis=0) / (sums[1].sum(axis=0) + 1e-12)
    ratio = np.where(sums[1] > 0, sums[0] / (sums[1] + 1e-12), overall)[sector]
    if guessed := (~known & listed.any(axis=0)).sum():
        notes.append(
            f"The table gives no volume for {guessed:,} periods of cells, so they follow the others."
        )
    return (
        Stretch(cells, grid.times, period_ms, np.where(known, mbps, usual_mbps * ratio), ~off),
        sector,
        listed,
    )


def _span_ms(period: str) -> int:
    try:
        return max(parse_span_ms(period), 1)
    except ValueError as error:
        raise InputError(f"--period: {error}") from None


def _usual_mbps(scenario: Scenario, cells: list[str], sector: Indices, times: Times) -> Floats:
    """[cell, period]: the fit's mean demand at that hour of the day."""
    trace, layout, hour = trace_of(scenario.demand), resolve_scenario(scenario).layout, hours_of(times)
    recorded = np.datetime64(trace.start, "ms") + np.arange(trace.values.shape[1]) * np.timedelta64(
        trace.step_ms, "ms"
    )
    by_hour = pd.DataFrame(trace.values.T, hours_of(recorded), trace.cells).groupby(level=0).mean()
    by_hour = by_hour.reindex(range(24)).fillna(by_hour.mean())
    sectors = [layout.plans[layout.cell_index[name]].sector for name in cells]
    levels = by_hour.reindex(columns=sectors, fill_value=by_hour.mean(axis=None)).to_numpy().T
    return levels[:, hour] * sector_split(scenario, cells, hour, sector)
