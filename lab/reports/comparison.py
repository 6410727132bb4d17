"""The report of a comparison."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.lab.reports.figures import figure, lines, thinned
from celltwin.lab.reports.page import Section, write_report
from celltwin.lab.studies.arms import describe_differences
from celltwin.lab.studies.comparison import Comparison
from celltwin.lab.studies.doubts import explain_parts

_MOST_CELLS = 30


def write_comparison_report(folder: Path, result: Comparison) -> None:
    table = result.differences[(result.differences["first"] != 0) | (result.differences["mean"] != 0)]
    marks = []
    # A rare event that grows tenfold would flatten all else. The table has it.
    for arm, own in table[table["difference"].abs() < 3 * table["first"].abs()].groupby("arm", sort=False):
        percent = {name: (100 * own[name] / own["first"]).to_numpy() for name in ("difference", "high")}
        bars = {"type": "data", "array": np.nan_to_num(percent["high"] - percent["difference"], posinf=0)}
        marks.append(
            {
                "x": percent["difference"],
                "y": list(own["kpi"]),
                "error_x": bars,
                "mode": "markers",
                "name": arm,
            }
        )
    layout: dict[str, Any] = {"height": 480, "scattermode": "group", "showlegend": True}
    forest = figure(
        "Change from the first, with 95 % intervals",
        [mark | {"orientation": "h"} for mark in marks],
        "per cent",
        yaxis={"autorange": "reversed"},
        **layout,
    )
    sections = [
        Section(
            "What differs between the arms", describe_differences(result.what_differs, list(result.scores))
        ),
        Section("Differences", [forest, *explain_parts(table), table.drop(columns="seeds_saved")]),
    ]
    if len(result.guards):
        sections.append(Section("Guard rails", [result.guards]))
    if check := result.confirmation:
        text = (
            f"{check['kpi']} in the busiest {check['duration']}, "
            f"from {check['from']}, over {len(check['seeds'])} seeds."
        )
        both = pd.DataFrame({name: check[name] for name in ("flow", "tti")}).reset_index(names="arm")
        sections.append(Section("At TTI grain", [text, both]))

    def mean(part: str) -> dict[str, Any]:
        return {
            arm: pd.concat([getattr(s, part) for s in own]).groupby(level=0).mean()
            for arm, own in result.scores.items()
        }

    by_time = mean("by_time")
    by_cell = pd.DataFrame({arm: own["user_throughput_mbps"] for arm, own in mean("cells").items()})
    units = {
        "lowest_cell_mbps": "Mbit/s",
        "user_throughput_mbps": "Mbit/s",
        "prb_utilisation": "share",
        "offered_mb": "MB",
    }
    curves = [
        lines(name, unit, thinned(pd.DataFrame({arm: own[name] for arm, own in by_time.items()}), 400))
        for name, unit in units.items()
    ]
    gains = by_cell.iloc[:, 1:].sub(by_cell.iloc[:, 0], axis=0)
    gains = gains.loc[gains.abs().max(axis=1).nlargest(_MOST_CELLS).index].sort_values(gains.columns[0])
    bars_by_arm = [{"type": "bar", "x": list(gains.index), "y": gains[arm], "name": arm} for arm in gains]
    changed = figure(
        "Change of user throughput, in the cells that changed most",
        bars_by_arm,
        y="Mbit/s",
        showlegend=True,
        xaxis={"type": "category"},
    )
    sections += [
        Section("Through the run", [curves[:2], curves[2:]]),
        Section("Cells that gained and lost", [changed]),
    ]
    write_report(folder, "celltwin compare", result.verdict, sections, result.warnings)
