"""`celltwin validate`."""

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from celltwin.lab.output.console import progress
from celltwin.lab.output.folders import output_folder, write_json
from celltwin.lab.parallel.choosing import open_workers
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.refusals import check_overwrite
from celltwin.lab.reports.figures import figure
from celltwin.lab.reports.page import Section, write_report
from celltwin.lab.validation import (
    aggregation,
    agreement,
    block_errors,
    energy,
    ns3,
    standards,
    theory,
    tr38901,
)
from celltwin.lab.validation.cases import nr_cases, ns3_cases, run_cases
from celltwin.lab.validation.check import Check
from celltwin.lab.validation.peak_rates import peak_rates

FORMAT, VERSION, FILE = "celltwin-validation", 2, "validation.json"
OUTSIDE, CLOSED_FORM, SELF = KINDS = "outside reference", "closed form", "self-consistency"
Suite = tuple[str, Callable[[], list[Check]]]
"""The kind of reference, and what sets the twin beside it."""
QUICK: list[Suite] = [
    (OUTSIDE, standards.urban_macro),
    (OUTSIDE, tr38901.large_scale_calibration),
    (OUTSIDE, tr38901.imt_2020_calibration),
    (OUTSIDE, standards.case_1),
    (OUTSIDE, ns3.default_link_adaptation),
    (OUTSIDE, ns3_cases),
    (OUTSIDE, nr_cases),
    (OUTSIDE, aggregation.aggregated_throughput),
    (OUTSIDE, block_errors.nr_thresholds),
    (CLOSED_FORM, partial(peak_rates, "tti")),
    (CLOSED_FORM, partial(peak_rates, "flow")),
    (CLOSED_FORM, partial(theory.processor_sharing, "flow")),
    (CLOSED_FORM, theory.proportional_fair_gain),
    (CLOSED_FORM, energy.published_units),
    (SELF, theory.outer_loop),
]
SLOW: list[Suite] = [
    (CLOSED_FORM, partial(theory.processor_sharing, "tti")),
    *((SELF, partial(agreement.flow_against_tti, case)) for case in agreement.CASES),
    *((SELF, partial(agreement.focus_against_whole, name)) for name in ("macro-high", "macro-low")),
]
_COLUMNS = ["family", "case", "expected", "measured", "tolerance", "passed", "known_miss", "not_counted"]


def validate(
    *,
    cases: Sequence[str | Path] | str | Path = (),
    quick: bool = False,
    out: str | Path | None = None,
    overwrite: bool = False,
    jobs: int | Workers | None = None,
) -> pd.DataFrame:
    """A row for each figure, with `kind`, `passed` and `counted`. `cases` are files of further cases."""
    check_overwrite(out, overwrite)
    files = [cases] if isinstance(cases, str | Path) else cases
    further = [(OUTSIDE, check) for path in files for check in run_cases(Path(path))]
    suites = QUICK if quick else QUICK + SLOW
    calls: list[Callable[[], Any]] = [suite for _, suite in suites]
    calls += [] if quick else agreement.RANKING_RUNS
    with output_folder(out, [FILE], overwrite=overwrite, inputs=files) if out else nullcontext() as folder:
        with open_workers(jobs) as workers, progress("Validating", len(calls)) as advance:
            results: list[Any] = workers.map(operator.call, calls, advance)
        found = [(kind, check) for (kind, _), own in zip(suites, results, strict=False) for check in own]
        found += further + ([] if quick else [(SELF, agreement.ranking(results[len(suites) :]))])
        found.sort(key=lambda pair: KINDS.index(pair[0]))
        rows = [[kind, *(getattr(check, name) for name in _COLUMNS)] for kind, check in found]
        table = pd.DataFrame(rows, columns=["kind", *_COLUMNS])
        table["counted"] = table["not_counted"] == ""
        if folder:
            content = {"format": FORMAT, "version": VERSION, "passed": holds(table)}
            write_json(folder / FILE, content | {"tally": tally(table), "checks": table.to_dict("records")})
            _report(folder, [check for _, check in found], table)
    return table


def holds(table: pd.DataFrame) -> bool:
    """Whether nothing misses but the known misses, and those by no more than they did."""
    return bool((table["passed"] | table["known_miss"]).all())


def tally(table: pd.DataFrame) -> dict[str, dict[str, int]]:
    """For each kind, and for the figures that count towards none, how many there are and how many pass."""
    table = table[table["tolerance"].notna()]
    groups = {kind: table["counted"] & (table["kind"] == kind) for kind in KINDS}
    return {
        name: {"figures": int(own.sum()), "passed": int(table["passed"][own].sum())}
        for name, own in (groups | {"not counted": ~table["counted"]}).items()
    }


def headline(table: pd.DataFrame) -> str:
    parts = [
        f"{name} {count['passed']} of {count['figures']}"
        for name, count in tally(table).items()
        if count["figures"]
    ]
    line = f"Within tolerance: {'; '.join(parts) or 'nothing was checked'}."
    if known := table["known_miss"].sum():
        line += f" Known misses: {known}."
    if unchecked := table["family"][_unchecked(table)].unique().tolist():
        line += f" Not checked: {', '.join(unchecked)}."
    return line


def _unchecked(table: pd.DataFrame) -> "pd.Series[bool]":
    return table["tolerance"].isna() & table["measured"].isna()


def with_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    shown = table[["family", "case", "expected", "measured", "tolerance"]]
    shown = shown.assign(verdict=table["passed"].map({True: "pass", False: "fail"}))
    shown.loc[table["tolerance"].isna(), "verdict"] = "shown"
    shown.loc[_unchecked(table), "verdict"] = "not checked"
    shown.loc[table["known_miss"], "verdict"] = "known miss"
    return shown if table["counted"].all() else shown.assign(**{"not counted": table["not_counted"]})


def _report(folder: Path, checks: list[Check], table: pd.DataFrame) -> None:
    misses = table[~table["passed"]]
    sections = [Section("Misses", [with_verdicts(misses)])] if len(misses) else []
    for (kind, family), rows in table.groupby(["kind", "family"], sort=False):
        drawn: dict[str, list[Check]] = {}
        for check in (check for check in checks if check.family == family and check.curve):
            drawn.setdefault(check.curve["title"], []).append(check)
        figures = []
        for title, own in drawn.items():
            at, band = (
                [check.curve["at"] for check in own],
                {"type": "data", "array": [c.tolerance for c in own]},
            )
            data = [
                {
                    "name": "reference",
                    "x": at,
                    "y": [c.expected for c in own],
                    "error_y": band,
                    "mode": "lines",
                }
            ]
            data.append({"name": "celltwin", "x": at, "y": [c.measured for c in own], "mode": "markers"})
            figures.append(figure(title, data, own[0].curve["x"], own[0].curve["y"]))
        pairs = [figures[start : start + 2] for start in range(0, len(figures), 2)]
        blocks = [*pairs, with_verdicts(rows).drop(columns="family")]
        sections.append(Section(f"{kind.capitalize()}: {family}", blocks))
    write_report(folder, "celltwin validate", headline(table), sections)
