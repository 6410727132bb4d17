"""The report of an outage."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.lab.outages import losses
from celltwin.lab.outages.outcome import SCENARIO, TRAFFIC, Outage
from celltwin.lab.output.console import as_text
from celltwin.lab.reports.figures import figure
from celltwin.lab.reports.maps import cell_map, difference_maps
from celltwin.lab.reports.page import Section, write_report

_MOST_BARS = 20
_VOLUMES, _THIN = ("asked", "carried"), {"thickness": 1, "width": 2}


def write_outage_report(folder: Path, result: Outage) -> None:
    before, during, *after = (losses.radio_of(arm.scenario) for arm in result.arms)
    about = (
        f"Means over the {result.duration}, once users have found other cells, with 95 % intervals. "
        f"The failed cells had {result.users:,.0f} users."
    )
    advice = _advice(result)
    for radio in after:
        advice += difference_maps(during, radio, ("in the outage", "with the changes"))
    sections = [
        Section("What it costs", [about, costs(result)]),
        Section("Who takes the traffic", _traffic(result, before.resolved.layout)),
        Section("Coverage", difference_maps(before, during, ("before", "in the outage"))),
        Section("What to do", advice),
    ]
    write_report(folder, f"If {result.name} fails", result.verdict, sections, result.warnings)


def _short(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def _spans(table: pd.DataFrame, mean: str, high: str) -> list[str]:
    return [
        "+" * bool(middle > 0)
        + as_text(_short(middle))
        + f" ± {as_text(_short(top - middle, 2))}" * bool(1e-9 < top - middle < math.inf)
        for middle, top in zip(table[mean], table[high], strict=True)
    ]


def _per_cent(shares: pd.Series) -> pd.Series:
    return (100 * shares).round() + 0.0


def costs(result: Outage) -> pd.DataFrame:
    """`effects` in words."""
    table = result.effects
    columns = {
        "": table["measure"].map(losses.MEASURES),
        "before": table["before"].map(_short),
        "outage": table["outage"].map(_short),
    }
    return pd.DataFrame(columns | {"change": _spans(table, "change", "high"), "verdict": table["verdict"]})


def _traffic(result: Outage, layout: Any) -> list[Any]:
    table = result.traffic[result.traffic["state"] != "failed"]
    if table.empty:
        return ["No other cell takes any."]
    cells, top = table.set_index("cell"), table[:_MOST_BARS]
    taken = [
        {"type": "bar", "x": list(top["cell"]), "y": top[f"{name}_mb"], "name": name}
        | {"error_y": {"array": np.nan_to_num(top[f"{name}_high_mb"] - top[f"{name}_mb"], posinf=0)} | _THIN}
        for name in _VOLUMES
    ]
    stages = {"before": "prb_before", "outage": "prb_outage", "with the changes": "prb_compensated"}
    stages = {name: column for name, column in stages.items() if column in table}
    loads = [{"type": "bar", "x": list(top["cell"]), "y": 100 * top[c], "name": n} for n, c in stages.items()]
    limit = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"dash": "dot", "width": 1}}
    limit |= dict.fromkeys(("y0", "y1"), 100 * losses.OVERLOAD)
    axis: dict[str, Any] = {
        "xaxis": {"type": "category"},
        "height": 400,
        "legend": {"orientation": "h", "y": 1.1},
    }
    shown = {"cell": table["cell"], "carrier": table["carrier"], "share (%)": _per_cent(table["share"])}
    shown |= {f"more {name} (MB)": _spans(table, f"{name}_mb", f"{name}_high_mb") for name in _VOLUMES}
    shown |= {f"PRB {name} (%)": _per_cent(table[column]) for name, column in stages.items()}
    shown |= {"Mbit/s before": table["mbps_before"].round(1), "Mbit/s outage": table["mbps_outage"].round(1)}
    return [
        [
            cell_map(layout, _per_cent(cells["share"]), "Share of the traffic taken", "%", off=result.failed),
            cell_map(
                layout,
                _per_cent(cells["prb_outage"]),
                "PRB use in the outage",
                "%",
                limits=(0, 100),
                off=result.failed,
            ),
        ],
        [
            figure("Traffic taken", taken, y="MB", **axis),
            figure("PRB use", loads, y="%", shapes=[limit], **axis),
        ],
        *["This grid wraps around, so cells at the opposite edge are neighbours too."]
        * (len(layout.images_m) > 1),
        f"These are in {TRAFFIC}. A full cell carries less than is asked of it.",
        pd.DataFrame(shown | {"state": table["state"]}),
    ]


def _advice(result: Outage) -> list[Any]:
    if not (tuned := result.tuned):
        return [result.advice]
    if not result.confirmed:
        return [tuned.verdict, "This was tried, and is not advised:", tuned.candidate]
    table = result.effects
    columns = {"": table["measure"].map(losses.MEASURES), "outage": table["outage"].map(_short)}
    gains = pd.DataFrame(
        columns
        | {"with the changes": table["compensated"].map(_short), "change": _spans(table, "gain", "gain_high")}
        | {"verdict": table["gain_verdict"], "loss recovered (%)": _per_cent(table["recovered"])}
    )
    assumed = " Where old_assumed is true, read the real value first, and move it by as much."
    text = f"Undo them when the failed cells return. {SCENARIO} is the outage with these changes."
    return [result.advice, result.changes, text + assumed * bool(result.changes["old_assumed"].any()), gains]
