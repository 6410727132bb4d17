"""The report of a comparison."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.common.errors import some
from celltwin.lab.reports.figures import Figure, figure, lines, thinned
from celltwin.lab.reports.maps import difference_maps
from celltwin.lab.reports.page import Section, write_report
from celltwin.lab.studies.arms import describe_differences
from celltwin.lab.studies.by_cell import BY_CELL, THROUGHPUT
from celltwin.lab.studies.comparison import Comparison
from celltwin.lab.studies.doubts import explain_parts
from celltwin.lab.studies.statistics import CANNOT_TELL, NO_VERDICT
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.survey import most_different
from celltwin.twin.units import format_span

_MOST_CELLS, _MOST_MAPPED = 30, 4


def write_comparison_report(folder: Path, result: Comparison) -> None:
    table = result.differences[(result.differences["first"] != 0) | (result.differences["mean"] != 0)]
    marks = []
    # A rare event that grows tenfold would flatten all else. The table has it.
    reach = table[["difference", "low", "high"]].abs().replace(np.inf, 0).max(axis=1)
    for arm, own in table[reach < 3 * table["first"].abs()].groupby("arm", sort=False):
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

    by_time = {
        arm: pd.concat([score.by_time for score in own]).groupby(level=0).mean()
        for arm, own in result.scores.items()
    }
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
    sections += [Section("Through the run", [curves[:2], curves[2:]]), Section("By cell", _by_cell(result))]
    write_report(folder, "celltwin compare", result.verdict, [*sections, *_coverage(result)], result.warnings)


def cell_bars(rows: pd.DataFrame, title: str, unit: str) -> Figure:
    """Of the cells that changed most in these rows of `by_cell`, which are of one KPI."""
    most = rows["difference"].abs().groupby(rows["cell"]).max().nlargest(_MOST_CELLS).index
    rows = rows[rows["cell"].isin(most)].sort_values("difference", kind="stable")
    bars = [
        {"type": "bar", "x": list(own["cell"]), "y": own["difference"], "name": arm}
        | {"error_y": {"array": np.nan_to_num(own["high"] - own["difference"], posinf=0), "thickness": 1}}
        for arm, own in rows.groupby("arm")
    ]
    return figure(title, bars, y=unit, showlegend=len(bars) > 1, xaxis={"type": "category"}, height=400)


def _by_cell(result: Comparison) -> list[Any]:
    table, blocks = result.by_cell, list[Any]()
    for kpi, name, unit in ((THROUGHPUT, "user throughput", "Mbit/s"), ("dl_volume_mb", "volume", "MB")):
        title = f"Change of {name}, in the cells that changed most"
        blocks.append(cell_bars(table[table["kpi"] == kpi], title, unit))
    told = table[~table["verdict"].isin([CANNOT_TELL, NO_VERDICT])]
    # Each KPI's largest changes lead.
    rank = (
        told["difference"]
        .abs()
        .groupby(told["kpi"])
        .rank(ascending=False, method="first", na_option="bottom")
    )
    text = (
        f"{len(told):,} of the {len(table):,} rows of {BY_CELL} have a verdict. Each interval stands alone, "
        "so one in twenty of those that nothing changed may have one by chance."
    )
    return [*blocks, text, *[told.loc[rank.sort_values(kind="stable").index]] * bool(len(told))]


def _coverage(result: Comparison) -> list[Section]:
    """For the first few scenarios whose radio is not as the first arm's."""
    first, *others = (resolve_scenario(arm.scenario) for arm in result.arms)
    sections, seen = list[Section](), {first}
    for arm, own in zip(result.arms[1:], others, strict=True):
        if own in seen or len(sections) == _MOST_MAPPED:
            continue
        seen.add(own)
        at_ms, before, after = most_different(first, own)
        if cells := after.changed_from(before):
            when = f"{format_span(round(at_ms * own.speedup))} into the run" if at_ms else "At the start"
            text = f'{when}, "{arm.name}" differs in the radio of {some(cells)}.'
            sections.append(Section(f"Coverage: {arm.name}", [text, *difference_maps(before, after)]))
    return sections
