"""The report of a capacity plan."""

from pathlib import Path

import numpy as np
import pandas as pd

from celltwin.lab.planning.result import Plan
from celltwin.lab.reports.figures import Figure, figure, lines
from celltwin.lab.reports.maps import cell_map
from celltwin.lab.reports.page import Section, write_report
from celltwin.twin.layout import Layout

_MONTH = "month from now"


def write_plan_report(folder: Path, result: Plan, layout: Layout, months: int) -> None:
    """`layout` is today's."""
    cells = result.congestion
    when = cells.set_index("cell")["month"].astype(float)
    title = "Month of congestion (grey: later)"
    where = cell_map(layout, when, title, "month", limits=(0, max(months, 1)), low_is_bad=True)
    text = (
        f"A cell is congested when it misses the target, {result.target}. month_low and month_high bound its "
        f"month with 95 % confidence, and a dash is later than month {months}."
    )
    listed = cells[cells["month_low"].notna()].sort_values(["month", "month_low"])
    listed = listed.drop(columns=["measured", "growth"]).astype(object).where(listed.notna(), None)
    sections = [
        Section(
            "If nothing is done", [[where, _congested(cells, months)], text, *[listed] * bool(len(listed))]
        )
    ]
    if len(result.fixes):
        sections.insert(0, _fixes(result, layout))
    outlook = result.outlook.pivot(index="month", columns="arm")
    curves = [
        lines("Users' mean throughput in the busy hour", "Mbit/s", outlook["user_throughput_mbps"], _MONTH),
        lines("That of the slowest 5 % of users", "Mbit/s", outlook["user_p5_mbps"], _MONTH),
    ]
    worst = result.sectors.pivot(index="sector", columns="month", values=result.target.counter)
    worst = worst.rename(columns="month {}".format).round(2).reset_index()
    sections += [
        Section("What users get", [curves]),
        Section(
            "Each sector's worst cell under the plan", [f"{result.target.counter}, on fresh seeds.", worst]
        ),
        Section(
            "What this rests on",
            [*result.notes, "The fixes that were on offer, for one sector:", result.costs],
        ),
    ]
    write_report(folder, "celltwin plan", result.verdict, sections)


def _congested(cells: pd.DataFrame, months: int) -> Figure:
    axis = np.arange(months + 1)
    by = {
        name: np.bincount(cells[name].dropna().to_numpy(int), minlength=months + 1).cumsum()
        for name in ("month_high", "month_low", "month")
    }
    edge = {"x": axis, "mode": "lines", "line": {"width": 0, "shape": "hv"}, "hoverinfo": "skip"}
    band = {"fill": "tonexty", "fillcolor": "rgba(0,114,178,0.15)", "name": "each at its earliest or latest"}
    data = [
        edge | {"y": by["month_high"], "showlegend": False},
        edge | {"y": by["month_low"]} | band,
        {"x": axis, "y": by["month"], "name": "expected", "line": {"color": "#0072b2", "shape": "hv"}},
    ]
    legend = {"orientation": "h", "y": -0.25}
    return figure("Congested cells", data, _MONTH, "cells", yaxis={"rangemode": "tozero"}, legend=legend)


def _fixes(result: Plan, layout: Layout) -> Section:
    fixes = result.fixes
    spent = fixes.groupby(["fix", "month"])["cost"].sum()
    bars = [
        {
            "type": "bar",
            "name": fix,
            "x": own.index.get_level_values("month"),
            "y": own.to_numpy(),
            "width": 0.8,
        }
        for fix, own in spent.groupby(level="fix")
    ]
    by_sector = fixes.groupby("sector")["cost"].sum().reindex(layout.sector_names)
    figures = [
        figure(
            "Cost in each month",
            bars,
            _MONTH,
            "cost",
            barmode="stack",
            showlegend=True,
            xaxis={"range": [-1, result.sectors["month"].max() + 1]},
        ),
        cell_map(
            layout, by_sector, "Cost in each sector (grey: no fix)", "cost", limits=(0, by_sector.max())
        ),
    ]
    totals = fixes.groupby("fix", sort=False)["cost"].agg(count="size", cost="sum").reset_index()
    text = (
        "Each fix is needed by the start of its month, with these shares of idle UEs. "
        "The last three columns are the sector's worst cell "
        "in the whole twin on fresh seeds, with all fixes up to that month. fixes.csv has their variants."
    )
    return Section("What to do", [figures, totals, text, fixes.drop(columns="variant")])
