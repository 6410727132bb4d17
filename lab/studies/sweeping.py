"""`celltwin sweep`: a grid of runs, to one table."""

import json
import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from celltwin.common.files import replace_file
from celltwin.data.tidy import write_table
from celltwin.lab.errors import WorkError
from celltwin.lab.output.console import progress
from celltwin.lab.output.fingerprints import files_read
from celltwin.lab.output.folders import output_folder, plain, write_json
from celltwin.lab.parallel.choosing import open_workers
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.refusals import check_overwrite, named_keys, refuse_keys, refuse_options
from celltwin.lab.reports.figures import figure
from celltwin.lab.reports.page import Section, write_report
from celltwin.lab.runs.running import own_controllers
from celltwin.lab.studies.arms import Arm, Varied, idle_keys, split_together
from celltwin.lab.studies.by_cell import BY_CELL, CELL_KPIS
from celltwin.lab.studies.doubts import fit_note
from celltwin.lab.studies.grid import Vary, combinations, parse_vary
from celltwin.lab.studies.statistics import interval
from celltwin.lab.studies.trial import (
    Score,
    carry_out,
    check_seed,
    prepare,
    seeds_from,
    trials_of,
    warnings_of,
    working_order,
)
from celltwin.twin.kpis import KPIS
from celltwin.twin.loader import Overrides, ScenarioSource, load_scenario, source_files

FORMAT, VERSION = "celltwin-sweep", 1
TABLE, SPREADSHEET, SUMMARY, JOURNAL = FILES = "sweep.parquet", "sweep.csv", "sweep.json", "finished.jsonl"
_OF_CELLS = [*CELL_KPIS, "busy_s"]
_PLOTTED = (
    "t_min_mbps",
    "t_std_mbps",
    "user_throughput_mbps",
    "user_p5_mbps",
    "prb_utilisation",
    "energy_kwh",
)


def sweep(
    scenario: ScenarioSource,
    vary: Vary = None,
    *,
    controllers: Sequence[str | Path] = (),
    seeds: int | Sequence[int] = 1,
    seed: int | None = None,
    by_cell: bool = False,
    trace: str | Path | None = None,
    overrides: Overrides = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    jobs: int | Workers | None = None,
    cluster: str | None = None,
) -> pd.DataFrame:
    """A row for each run, or with `by_cell` for each of its cells. One that failed has its cause in `error`.

    Runs that `out` holds are not repeated, if their scenario, files, controller and code are the same.
    The table's `attrs` have how many `runs` were `reused`, `what_differs` between them, and their `warnings`.
    """
    check_overwrite(out, overwrite)
    axes = parse_vary(vary)
    _check_axes(axes, controllers, seeds, trace, overrides)
    check_seed(seed, axes.get("seed", seeds), overrides)
    base = load_scenario(scenario, overrides, seed=seed, trace=trace)
    numbers = seeds_from(base.seed, axes.pop("seed", seeds))
    axes |= {"controller": [str(name) for name in controllers]} if controllers else {}
    points = combinations(axes, len(numbers))
    with ExitStack() as stack:
        workers, setups = stack.enter_context(open_workers(jobs, cluster)), []
        inputs, varied = set(source_files(scenario)), Varied()
        for point in points:
            own = load_scenario(base, {key: value for key, value in point.items() if key != "controller"})
            names = split_together(point["controller"]) if "controller" in point else own_controllers(own)
            inputs.update(files_read(own, names))
            varied.add(Arm("", own, names))
            setups.append(prepare(own, names, workers))
        trials = trials_of(setups, numbers, by_cell=by_cell)
        rows = [point | {"seed": number} for point in points for number in numbers]
        if any(trial.twin for trial in trials):
            rows = [row | {"twin": trial.twin} for row, trial in zip(rows, trials, strict=True)]
        keys = [f"{one.setup.fingerprint}:{one.seed}" + f":{one.twin}" * bool(one.twin) for one in trials]
        folder = None
        if out:
            resuming = {"resume": Path(out, JOURNAL).exists(), "resumes_from": [JOURNAL], "plan": keys}
            folder = stack.enter_context(
                output_folder(out, [*FILES, BY_CELL], overwrite=overwrite, inputs=inputs, **resuming)
            )
        done = _finished(folder / JOURNAL) if folder else {}
        done = {key: score for key, score in done.items() if score.cells is not None or not by_cell}
        journal = stack.enter_context((folder / JOURNAL).open("a", buffering=1)) if folder else None
        waiting, errors = [n for n in working_order(trials) if keys[n] not in done], {}
        with progress("Sweeping", len(waiting)) as advance:
            for index, outcome in workers.outcomes(carry_out, [trials[n] for n in waiting]):
                advance()
                key = keys[waiting[index]]
                if isinstance(outcome, BaseException):
                    errors[key] = f"{type(outcome).__name__}: {outcome}"
                    continue
                done[key] = outcome = replace(outcome, cells=outcome.cells[_OF_CELLS] if by_cell else None)
                if journal:  # Each entry starts a line, in case a kill cut the last one short.
                    entry = {"key": key, "row": rows[waiting[index]], "kpis": plain(outcome.kpis)}
                    entry |= {"cells": plain(outcome.cells.reset_index().to_dict("list"))} if by_cell else {}
                    journal.write("\n" + json.dumps(entry | {"warnings": outcome.warnings}, default=str))
                    journal.flush()
        missing = Score(dict.fromkeys(KPIS, math.nan))
        table = pd.DataFrame(
            [
                row | done.get(key, missing).kpis | {"error": errors.get(key)}
                for row, key in zip(rows, keys, strict=True)
            ]
        )
        table = table.astype({key: str for key in axes if table[key].dtype == object} | {"error": "str"})
        table.attrs = {
            "runs": len(keys),
            "reused": len(keys) - len(waiting),
            "what_differs": varied.what_differs(),
        }
        table.attrs["warnings"] = _warnings(rows, [done.get(key, missing) for key in keys])
        if out and Path(out, TABLE).exists() and table["error"].notna().all():
            raise WorkError(
                f"Every run failed, so {Path(out, TABLE)} is kept. The first: {table['error'][0]}"
            )
        if folder:
            _write(folder, table, list(axes))
            (folder / BY_CELL).unlink(missing_ok=True)  # It would be of other runs.
        if by_cell:
            table = _with_cells(table, [done.get(key, missing).cells for key in keys])
            if folder:
                write_table(table, folder / BY_CELL)
    return table


def _with_cells(runs: pd.DataFrame, cells: Sequence[pd.DataFrame | None]) -> pd.DataFrame:
    """A run that failed keeps its one row."""
    blank = pd.DataFrame(math.nan, pd.Index([""], name="cell"), _OF_CELLS)
    rows = pd.concat({n: blank if own is None else own for n, own in enumerate(cells)}).reset_index("cell")
    table = runs.drop(columns=[*KPIS, "error"]).join(rows).join(runs["error"]).reset_index(drop=True)
    table.attrs = runs.attrs
    return table


def _check_axes(
    axes: dict[str, list[Any]],
    controllers: Sequence[object],
    seeds: int | Sequence[int],
    trace: object,
    overrides: Overrides,
) -> None:
    idle, keys = idle_keys(controllers or axes.get("controller", ())), named_keys(dict.fromkeys(axes, True))
    refuse_keys(keys, idle, "--vary")
    refuse_keys(overrides, idle | dict.fromkeys(keys, reason := "--vary gives its values"))
    twice = {
        "--seeds": "seed" in axes and seeds != 1,
        "--controller": "controller" in axes and controllers,
        "--trace": "demand.trace" in keys and trace,
    }
    refuse_options(twice, reason)


def describe_varied(table: pd.DataFrame) -> list[Any]:
    """What differs between a sweep's runs, for its report and the console."""
    rows = [(key, ", ".join(values)) for key, values in table.attrs["what_differs"].items()]
    drawn = "seeds and plausible twins" if "twin" in table else "seeds"
    return [
        pd.DataFrame(rows, columns=["key", "values"]) if rows else f"The runs differ only in their {drawn}."
    ]


def _warnings(rows: list[dict[str, Any]], scores: list[Score]) -> list[str]:
    by_point: dict[str, list[Score]] = {}
    for row, score in zip(rows, scores, strict=True):
        name = ", ".join(f"{key}={value}" for key, value in row.items() if key not in ("seed", "twin"))
        by_point.setdefault(name or "as is", []).append(score)
    return warnings_of(by_point)


def _finished(path: Path) -> dict[str, Score]:
    done = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            kpis = {name: math.nan if value is None else value for name, value in dict(entry["kpis"]).items()}
            cells = pd.DataFrame(entry["cells"]).set_index("cell").astype(float) if "cells" in entry else None
            done[entry["key"]] = Score(kpis, entry["warnings"], cells=cells)
    return done


def _write(folder: Path, table: pd.DataFrame, keys: list[str]) -> None:
    stored = table.copy()
    stored.attrs = {"format": FORMAT, "version": VERSION}
    write_json(folder / SUMMARY, stored.attrs | table.attrs)
    replace_file(folder / TABLE, stored.to_parquet(index=False))
    write_table(table, folder / SPREADSHEET)
    good, failed = table[table["error"].isna()], table[table["error"].notna()]
    along, *others = keys or ["seed"]
    figures = []
    for kpi in _PLOTTED:
        data = []
        for label, own in list(good.groupby(others, sort=False) if others else [((), good)])[:16]:
            spans = {x: interval(at[kpi], at.get("twin", 0)) for x, at in own.groupby(along, sort=False)}
            bars = {"type": "data", "array": [span.high - span.mean for span in spans.values()]}
            name = ", ".join(f"{key}={value}" for key, value in zip(others, label, strict=True))
            data.append(
                {"x": list(spans), "y": [s.mean for s in spans.values()], "error_y": bars, "name": name}
            )
        figures.append(figure(kpi, data, along))
    by, drawn = keys or ["seed"], "twin" in good
    # Each twin weighs alike, as in the intervals, however many seeds it has.
    alike = good.groupby([*by, "twin"], sort=False)[list(_PLOTTED)].mean() if drawn else good
    means = alike.groupby(by, sort=False)[list(_PLOTTED)].mean().reset_index()
    title = f"Means, with 95 % intervals over {'the fit and the seeds' if drawn else 'seeds'}"
    sections = [
        Section("What differs between the runs", describe_varied(table)),
        Section(title, [figures[:2], figures[2:4], figures[4:], means]),
    ]
    sections += [Section("Failed runs", [failed[[*keys, "seed", "error"]]])] if len(failed) else []
    lead = (
        f"{len(good)} runs over "
        f"{', '.join(keys) or 'seeds'}{f', and {len(failed)} that failed' if len(failed) else ''}."
    )
    lead = " ".join([lead, *fit_note(good.get("twin", []), has_twins=False)])
    write_report(folder, "celltwin sweep", lead, sections, table.attrs["warnings"])
