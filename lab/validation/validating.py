"""`celltwin validate`."""

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from celltwin.lab.console import progress
from celltwin.lab.folders import output_folder, write_json
from celltwin.lab.reports.figures import figure
from celltwin.lab.reports.page import Section, write_report
from celltwin.lab.validation import agreement, standards, theory
from celltwin.lab.validation.check import Check
from celltwin.lab.validation.ns3 import ns3_cases
from celltwin.lab.workers import Workers, open_workers

FORMAT, VERSION, FILE = "celltwin-validation", 1, "validation.json"
Suite = Callable[[], list[Check]]
QUICK: list[Suite] = [
    ns3_cases,
    standards.urban_macro,
    standards.case_1,
    partial(theory.processor_sharing, "flow"),
    theory.proportional_fair_gain,
    theory.outer_loop,
]
SLOW: list[Suite] = [
    partial(theory.processor_sharing, "tti"),
    *(partial(agreement.flow_against_tti, case) for case in agreement.CASES),
    *(partial(agreement.focus_against_whole, name) for name in ("macro-high", "macro-low")),
]


def validate(
    *,
    cases: Sequence[str | Path] | str | Path = (),
    quick: bool = False,
    out: str | Path | None = None,
    overwrite: bool = False,
    jobs: int | Workers | None = None,
) -> pd.DataFrame:
    """A row for each figure, with `passed`. `cases` are files of further ns-3 cases."""
    further = [
        check
        for path in ([cases] if isinstance(cases, str | Path) else cases)
        for check in ns3_cases(Path(path))
    ]
    suites = QUICK if quick else QUICK + SLOW
    calls: list[Callable[[], Any]] = [*suites, *([] if quick else agreement.RANKING_RUNS)]
    with output_folder(out, [FILE], overwrite=overwrite) if out else nullcontext() as folder:
        with open_workers(jobs) as workers, progress("Validating", len(calls)) as advance:
            results: list[Any] = workers.map(operator.call, calls, advance)
        checks = [check for own in results[: len(suites)] for check in own] + further
        checks += [] if quick else [agreement.ranking(results[len(suites) :])]
        columns = ["family", "case", "expected", "measured", "tolerance", "passed"]
        table = pd.DataFrame(
            [[getattr(check, name) for name in columns] for check in checks], columns=columns
        )
        if folder:
            content = {"format": FORMAT, "version": VERSION, "passed": table["passed"].all()}
            write_json(folder / FILE, content | {"checks": table.to_dict("records")})
            _report(folder, checks, table)
    return table


def with_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="passed").assign(verdict=table["passed"].map({True: "pass", False: "fail"}))


def _report(folder: Path, checks: list[Check], table: pd.DataFrame) -> None:
    sections, misses = [], table[~table["passed"]]
    for family, rows in with_verdicts(table).groupby("family", sort=False):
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
        sections.append(Section(str(family), [*pairs, rows.drop(columns="family")]))
    sections.sort(key=lambda section: section.heading.startswith("ns-3"))
    lead = f"{len(table) - len(misses)} of {len(table)} figures are within tolerance."
    first = [Section("Misses", [with_verdicts(misses)])] if len(misses) else []
    write_report(folder, "celltwin validate", lead, first + sections)
