"""`celltwin calibrate`: counters to a scenario, tested on days that it was not fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import tomli_w

from celltwin.common.errors import some
from celltwin.common.files import replace_file
from celltwin.data.counters import read_counters
from celltwin.data.coverage import show_time
from celltwin.data.tidy import write_table
from celltwin.lab.calibration.busy_hours import busy_hours
from celltwin.lab.calibration.cells import COLUMNS, GUESSED, describe_cells, retune, split_mapping
from celltwin.lab.calibration.fitting import ROUNDS, Fitting
from celltwin.lab.calibration.holding_out import HeldOut, hold_out
from celltwin.lab.calibration.measured import Measured, check_export, measure
from celltwin.lab.calibration.model import DEMAND, SITES, TWINS, Draft
from celltwin.lab.calibration.shares import find_steps
from celltwin.lab.calibration.surrogate import Values
from celltwin.lab.calibration.twins import write_twins
from celltwin.lab.calibration.watts import with_units, with_watts
from celltwin.lab.output.console import progress
from celltwin.lab.output.folders import Folder, plain, write_json
from celltwin.lab.refusals import NO_LOGS, named_keys, refuse_keys, refuse_options
from celltwin.lab.reports.calibration import write_calibration_report
from celltwin.twin.loader import Overrides, parse_overrides, with_overrides

FORMAT, VERSION = "celltwin-calibration", 2
FILE, SCENARIO, CELLS = "calibration.json", "scenario.toml", "cells.csv"
_PLAUSIBLE_TWINS = 8
_UNEXPLAINED = {"prb_mae_points": 10.0, "throughput_median_error": 0.35}
_ASSUMED = (
    *("a2_threshold_dbm", "a4_threshold_dbm", "a5_threshold1_dbm", "a5_threshold2_dbm", "a3_offset_db"),
    *("hysteresis_db", "time_to_trigger_ms", "cell_offset_db", "reselection_priority", "imlb_load"),
    *("imlb_target_dbm", "tx_power_dbm", "tilt_deg"),
)
_FROM_THE_EXPORT = dict.fromkeys(
    (
        "start",
        "duration",
        "fidelity",
        "focus",
        "network.sites",
        "demand.trace",
        "demand.scale",
        "demand.normalise",
    ),
    "the export decides it. Give it to a run of the result",
)


@dataclass(frozen=True)
class Calibration:
    scenario: Path
    results: dict[str, Any]
    """calibration.json"""
    cells: pd.DataFrame
    """Each cell's fitted values and held-out errors."""


def calibrate(
    file: str | Path,
    *,
    out: str | Path,
    cells: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    overrides: Overrides = None,
    day_shape: str | None = None,
    overwrite: bool = False,
) -> Calibration:
    """`cells` is a corrected cells.csv, or a site table with the export's names.

    `overrides` are scenario keys that you know, such as the present mobility settings. `day_shape` names the
    pattern of the hours in an export of daily values.
    """
    refuse_keys(overrides, NO_LOGS | _FROM_THE_EXPORT)
    columns, cell_columns = split_mapping(columns, cells)
    counters = read_counters(Path(file), columns=columns, date_order=date_order, decimal=decimal)
    check_export(Path(file), counters)
    notes, given = list(counters.notes), Path(cells) if cells else None
    table = describe_cells(counters, given, notes, cell_columns)
    retune(table, with_overrides({}, overrides).get("carriers", {}))
    measured = measure(counters, table, notes, day_shape)
    refuse_options({"--day-shape": day_shape and not measured.pattern}, "the export has hours of its own")
    edited = given is not None and Path(out, CELLS).exists() and given.samefile(Path(out, CELLS))
    writes = (FILE, SCENARIO, SITES, DEMAND, TWINS, *([] if edited else [CELLS]))
    inputs = [file, *([given] if given else [])]
    with Folder(out, writes, overwrite=overwrite, inputs=inputs) as held, TemporaryDirectory() as drafts:
        folder, everything = held.work, len(measured.times)
        fitting = Fitting(measured, Draft(Path(drafts), table, measured, parse_overrides(overrides)))
        with progress("Fitting", ROUNDS + 4) as advance:
            fitting.settle_layers(measured.split)
            advance()
            fitting.refine(measured.split, ROUNDS, advance)
            held_out = hold_out(fitting, measured, advance, notes)
            fitting.refine(everything, 1, advance)

        draft, best = replace(fitting.draft, folder=folder), fitting.unknowns.values()
        by_cell = _by_cell(draft.cells, best, held_out)
        unexplained = by_cell["cell"][
            (by_cell[list(_UNEXPLAINED)] > pd.Series(_UNEXPLAINED)).any(axis=1)
        ].tolist()
        stated = {key.rpartition(".")[2] for key in named_keys(overrides)} | set(
            table.dropna(axis=1, how="all")
        )
        assumed = [name for name in _ASSUMED if name not in stated]
        caveats = _caveats(draft.cells, assumed)
        raw: dict[str, Any] = {"description": f"Calibrated to {Path(file).name}.", "caveats": caveats}
        raw |= with_units(draft.raw(best, fitting.demand_mbps(everything), everything), draft.cells)
        raw["fit"] = {"twins": TWINS, "unexplained": unexplained, "assumed": assumed}
        raw["fit"]["guessed_mhz"] = draft.guessed_mhz()
        write_twins(draft, best, fitting.plausible(_PLAUSIBLE_TWINS))
        raw, energy = with_watts(raw, folder, counters, measured, notes)
        replace_file(folder / SCENARIO, tomli_w.dumps(raw).encode())
        if not edited:
            write_table(draft.cells, folder / CELLS)
        held.pin(SITES, DEMAND, TWINS, *([] if edited else [CELLS]))

        shared = {
            name: getattr(best, name)[0] for name in ("throughput_factor", "idle_interference", "video_mbps")
        }
        results = plain(
            {"format": FORMAT, "version": VERSION, "export": Path(file).name}
            | {
                "training_from": show_time(measured.times[0]),
                "held_out_from": show_time(measured.times[measured.split]),
            }
            | {"held_out": held_out.errors, "spreads": held_out.spreads, "energy": energy}
            | {"caveats": caveats, "notes": notes, "unexplained_cells": unexplained}
            | {"network": shared | {"speed_mps": draft.speed_mps}}
            | {"steps_in_shares": _steps(measured, table), "cells": by_cell.to_dict("records")}
            | {"busy_hours": busy_hours(measured).to_dict("records")}
        )
        write_json(folder / FILE, results)
        write_calibration_report(folder, results, measured.kpis, held_out, fitting.probed, by_cell)
    return Calibration(held.final / SCENARIO, results, by_cell)


def _by_cell(cells: pd.DataFrame, best: Values, held_out: HeldOut) -> pd.DataFrame:
    fitted = {"overhead": best.overhead, "quality_offset_db": best.cell_db + best.users_db}
    fitted |= {
        name: getattr(best, name) for name in ("peak_rate_mbps", "throughput_factor", "aggregating_share")
    }
    described = cells[["cell", "sector", "band", "bandwidth_mhz"]].assign(
        secondary=(best.secondary > 0) & best.aggregating_share.any()
    )
    return pd.concat([described, held_out.errors_by_cell(), pd.DataFrame(fitted)], axis=1)


def _caveats(cells: pd.DataFrame, assumed: list[str]) -> list[str]:
    marks = cells[GUESSED].str.split()
    guessed = [name for name in COLUMNS if any(name in own for own in marks)]
    caveats = []
    if guessed:
        whose = cells["cell"][marks.str.len() > 0].tolist()
        caveats.append(
            f"This rests on a guess of {', '.join(guessed)} for {some(whose, 3)}. "
            f"Correct {CELLS}, and give it to calibrate with --cells."
        )
    if set(_ASSUMED[:-2]) <= set(assumed):
        caveats.append("Mobility settings are assumed, so a what-if on thresholds shows only a direction.")
    return caveats


def _steps(measured: Measured, cells: pd.DataFrame) -> list[dict[str, Any]]:
    found = []
    for step in find_steps(measured, len(measured.times)):
        own = cells[measured.sector == step.sector]
        shares = {
            side: dict(zip(own["cell"], getattr(step, side).round(3), strict=True))
            for side in ("before", "after")
        }
        found.append(
            {
                "sector": own["sector"].iloc[0],
                "time": show_time(measured.times[step.step]),
                "fitted": step.step < measured.split,
            }
            | shares
        )
    return found
