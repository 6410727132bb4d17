"""The report of one run."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.controllers.replay import HANDOVER
from celltwin.lab.reports.figures import figure, lines, thinned
from celltwin.lab.reports.maps import coverage_maps
from celltwin.lab.reports.page import Section, write_report
from celltwin.lab.results import Run
from celltwin.twin.engine import Twin
from celltwin.twin.kpis import KPIS
from celltwin.twin.units import format_span

_MOST_TIMES, _MOST_MAP_CELLS, _MOST_LINES, _MOST_SETTINGS = 600, 400, 12, 12


def write_run_report(folder: Path, run: Run, twin: Twin) -> Path:
    summary, kpis, cells = run.summary, run.kpis, run.cells
    scenario, layout = twin.scenario, twin.layout
    count = int(twin.blueprint.simulated.sum())
    zoom = scenario.zoom_at_ms is not None
    lead = (
        f"{count} cells for "
        f"{format_span(twin.clock_ms - scenario.output.skip_ms)} "
        f"from {cells['time'].iloc[0]:%a %Y-%m-%d %H:%M} at {'tti' if zoom else scenario.fidelity}, "
        f"with {' and '.join(summary['controllers']) or 'no controller'}: users got "
        f"{kpis['user_throughput_mbps']:.1f} Mbit/s, at {kpis['prb_utilisation']:.0%} PRB use."
    )
    if not summary["complete"]:
        lead = f"Incomplete: {summary['incomplete_because'].rstrip('.')}. {lead}"
    table = pd.DataFrame(
        [(name, kpis[name], kpi.meaning) for name, kpi in KPIS.items()], columns=["KPI", "value", "meaning"]
    )
    about = [text for text in (scenario.description, *summary["notes"]) if text]

    times = pd.DatetimeIndex(cells["time"].iloc[::count])
    seconds = np.diff(np.r_[times.to_numpy(), np.datetime64(twin.time)]) / np.timedelta64(1, "s")

    def grid(name: str) -> Any:
        return cells[name].to_numpy(float).reshape(-1, count)

    def over_time(title: str, unit: str, series: dict[str, Any], **options: Any) -> dict[str, Any]:
        return lines(title, unit, thinned(pd.DataFrame(series, times), _MOST_TIMES), **options)

    simulated = np.flatnonzero(twin.blueprint.simulated)
    names = [layout.cell_names[c] for c in simulated]
    load, active, mbps = grid("prb_utilisation"), grid("active_users"), grid("user_throughput_mbps")
    carriers = {
        name: own
        for c, name in enumerate(layout.carrier_names)
        if (own := layout.carrier[simulated] == c).any()
    }
    with np.errstate(invalid="ignore"):
        pooled = {
            name: np.nansum((mbps * active)[:, own], axis=1) / active[:, own].sum(axis=1)
            for name, own in carriers.items()
        }
    controlled = np.searchsorted(simulated, twin.blueprint.controlled)[:_MOST_LINES]
    volumes = {
        "offered": "offered_mb",
        "served": "dl_volume_mb",
        "dropped": "dropped_mb",
        "IoT": "iot_volume_mb",
    }
    traffic = {
        label: 8 * grid(name).sum(axis=1) / seconds
        for label, name in volumes.items()
        if label != "IoT" or kpis[name]
    }
    states = {
        "active": active,
        "connected, inactive": grid("connected_users") - active,
        "idle": grid("idle_users"),
    }
    moves = ("handovers", "ping_pongs", "link_failures", "reselections")
    sections = [
        Section("Key figures", [*about, table]),
        Section("The network", coverage_maps(twin)),
        Section(
            "Through the run",
            [
                [
                    over_time("Traffic", "Mbit/s", traffic),
                    over_time(
                        "PRB use by carrier",
                        "share",
                        {n: load[:, own].mean(axis=1) for n, own in carriers.items()},
                    ),
                ],
                [
                    over_time("User throughput by carrier", "Mbit/s", pooled),
                    over_time(
                        "User throughput in the controlled cells",
                        "Mbit/s",
                        {names[c]: mbps[:, c] for c in controlled},
                    ),
                ],
            ],
        ),
        Section("Load by cell", [_load_map(pd.DataFrame(load, times, names))]),
        Section(
            "RRC",
            [
                [
                    over_time(
                        "UEs by state", "UEs", {n: v.sum(axis=1) for n, v in states.items()}, stackgroup="all"
                    ),
                    over_time("Mobility", "a minute", {n: 60 * grid(n).sum(axis=1) / seconds for n in moves}),
                ]
            ],
        ),
        Section("The controllers' actions", _actions(run.actions, twin)),
    ]
    return write_report(folder, "celltwin run", lead, sections)


def _load_map(load: pd.DataFrame) -> dict[str, Any]:
    title = "PRB use"
    if load.shape[1] > _MOST_MAP_CELLS:
        title += f" of the {_MOST_MAP_CELLS} busiest cells"
        load = load.iloc[:, np.sort(np.argsort(-load.mean().to_numpy())[:_MOST_MAP_CELLS])]
    load = thinned(load, _MOST_TIMES)
    heat = {"type": "heatmap", "x": load.index, "y": list(load), "z": load.to_numpy().T, "zmin": 0, "zmax": 1}
    heat |= {"colorscale": "YlOrRd", "reversescale": True}
    height = int(np.clip(140 + 8 * load.shape[1], 260, 820))
    return figure(title, [heat], height=height, yaxis={"autorange": "reversed", "type": "category"})


def _actions(actions: pd.DataFrame, twin: Twin) -> list[Any]:
    ordered = actions["setting"] == HANDOVER
    blocks: list[Any] = [] if len(actions) else ["No setting was changed."]
    if ordered.any():
        blocks.append(
            f"{ordered.sum():,} handovers were ordered, and {actions['applied'][ordered].sum():,.0f} began."
        )
    settings = actions[~ordered & actions["cell"].isin(actions["cell"][~ordered].unique()[:_MOST_LINES])]
    figures = []
    for name, rows in list(settings.groupby("setting", sort=False))[:_MOST_SETTINGS]:
        values = rows.pivot_table("applied", "applied_time", "cell", "last", sort=False).sort_index().ffill()
        values.loc[pd.Timestamp(twin.time)] = values.iloc[-1]
        unit = twin.blueprint.settings[str(name)].unit
        figures.append(lines(str(name), unit, thinned(values, _MOST_TIMES), line={"shape": "hv"}))
    return blocks + [figures[start : start + 2] for start in range(0, len(figures), 2)]
