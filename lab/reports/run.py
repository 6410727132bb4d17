"""The report of one run."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.lab.reports.figures import figure, lines
from celltwin.lab.reports.maps import coverage_maps
from celltwin.lab.reports.page import Section, write_report
from celltwin.lab.reports.series import Actions, CellSums, read_actions
from celltwin.lab.runs.results import Run
from celltwin.twin.engine import Twin
from celltwin.twin.kpis import KPIS
from celltwin.twin.units import format_span

_MOST_MAP_CELLS, _MOST_LINES, _MOST_SETTINGS = 400, 12, 12
_VOLUMES = {
    "offered": "offered_mb",
    "served": "dl_volume_mb",
    "dropped": "dropped_mb",
    "IoT": "iot_volume_mb",
}
_MOVES = ("handovers", "ping_pongs", "link_failures", "reselections")
_SECONDARY = "secondary_volume_mb"
_COUNTERS = [
    _SECONDARY,
    "prb_utilisation",
    "active_users",
    "connected_users",
    "idle_users",
    *_VOLUMES.values(),
    *_MOVES,
    "energy_kwh",
    "asleep",
]


def write_run_report(folder: Path, run: Run, twin: Twin) -> Path:
    summary, kpis = run.summary, run.kpis
    scenario, layout = twin.scenario, twin.layout
    simulated = np.flatnonzero(twin.resolved.simulated)
    names, carrier = [layout.cell_names[c] for c in simulated], layout.carrier[simulated]
    controlled = np.searchsorted(simulated, twin.resolved.controlled)[:_MOST_LINES]
    sums = CellSums(run, carrier, twin.time, _COUNTERS, controlled)
    zoom = scenario.zoom_at_ms is not None
    lead = (
        f"{len(names)} cells for "
        f"{format_span(twin.clock_ms - scenario.output.skip_ms)} "
        f"from {sums.times[0]:%a %Y-%m-%d %H:%M} at {'tti' if zoom else scenario.fidelity}, "
        f"with {' and '.join(summary['controllers']) or 'no controller'}: users got "
        f"{kpis['user_throughput_mbps']:.1f} Mbit/s, at {kpis['prb_utilisation']:.0%} PRB use."
    )
    if not summary["complete"]:
        lead = f"Incomplete: {summary['incomplete_because'].rstrip('.')}. {lead}"
    table = pd.DataFrame(
        [(name, kpis[name], kpi.meaning) for name, kpi in KPIS.items()], columns=["KPI", "value", "meaning"]
    )
    about = [text for text in (scenario.description, *summary["notes"]) if text]

    def over_time(title: str, unit: str, series: dict[str, Any], **options: Any) -> dict[str, Any]:
        return lines(title, unit, pd.DataFrame(series, sums.times), **options)

    carriers = {layout.carrier_names[c]: c for c in np.unique(carrier)}
    load = {name: sums.load[:, carrier == c].mean(axis=1) for name, c in carriers.items()}
    pooled = {name: sums.carrier_mbps[:, c] for name, c in carriers.items()}
    traffic = {
        label: 8 * sums.per_second(name) for label, name in _VOLUMES.items() if label != "IoT" or kpis[name]
    }
    traffic |= {"served by secondary cells": bits} if (bits := 8 * sums.per_second(_SECONDARY)).any() else {}
    states = {
        "active": sums.mean("active_users"),
        "connected, inactive": sums.mean("connected_users") - sums.mean("active_users"),
        "idle": sums.mean("idle_users"),
    }
    kwh, asleep = (sums.by_carrier[name].T for name in ("energy_kwh", "asleep"))
    power = {name: 3600 * kwh[c] / sums.seconds for name, c in carriers.items()}
    energy = [over_time(f'Power, by the model "{scenario.energy.model}"', "kW", power, stackgroup="all")]
    if asleep.any():
        energy.append(
            over_time("Asleep", "cells", {name: asleep[c] / sums.periods for name, c in carriers.items()})
        )
    sections = [
        Section("Key figures", [*about, table]),
        Section("The network", coverage_maps(twin)),
        Section(
            "Through the run",
            [
                [
                    over_time("Traffic", "Mbit/s", traffic),
                    over_time("PRB use by carrier", "share", load),
                ],
                [
                    over_time("User throughput by primary carrier", "Mbit/s", pooled),
                    over_time(
                        "User throughput in the controlled cells",
                        "Mbit/s",
                        {names[c]: mbps for c, mbps in zip(controlled, sums.shown_mbps.T, strict=True)},
                    ),
                ],
            ],
        ),
        Section("Load by cell", [_load_map(pd.DataFrame(sums.load, sums.times, names))]),
        Section("Energy", [energy]),
        Section(
            "RRC",
            [
                [
                    over_time("UEs by state", "UEs", states, stackgroup="all"),
                    over_time("Mobility", "a minute", {n: 60 * sums.per_second(n) for n in _MOVES}),
                ]
            ],
        ),
        Section(
            "The controllers' actions", _actions(read_actions(run, twin.start, twin.time, _MOST_LINES), twin)
        ),
    ]
    return write_report(folder, "celltwin run", lead, sections, run.warnings)


def _load_map(load: pd.DataFrame) -> dict[str, Any]:
    title = "PRB use"
    if load.shape[1] > _MOST_MAP_CELLS:
        title += f" of the {_MOST_MAP_CELLS} busiest cells"
        load = load.iloc[:, np.sort(np.argsort(-load.mean().to_numpy())[:_MOST_MAP_CELLS])]
    heat = {"type": "heatmap", "x": load.index, "y": list(load), "z": load.to_numpy().T, "zmin": 0, "zmax": 1}
    heat |= {"colorscale": "YlOrRd", "reversescale": True}
    height = int(np.clip(140 + 8 * load.shape[1], 260, 820))
    return figure(title, [heat], height=height, yaxis={"autorange": "reversed", "type": "category"})


def _actions(actions: Actions, twin: Twin) -> list[Any]:
    settings = actions.settings
    blocks: list[Any] = [] if len(settings) else ["No setting was changed."]
    if actions.handovers_ordered:
        blocks.append(
            f"{actions.handovers_ordered:,} handovers were ordered, and {actions.handovers_begun:,} began."
        )
    figures = []
    for name, rows in list(settings.groupby("setting", sort=False))[:_MOST_SETTINGS]:
        values = rows.pivot_table("applied", "applied_time", "cell", "last", sort=False).sort_index().ffill()
        values.loc[pd.Timestamp(twin.time)] = values.iloc[-1]
        unit = twin.resolved.settings[str(name)].unit
        figures.append(lines(str(name), unit, values, line={"shape": "hv"}))
    return blocks + [figures[start : start + 2] for start in range(0, len(figures), 2)]
