"""The report of a calibration."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.lab.calibration.measured import Kpis, Measured
from celltwin.lab.reports.figures import lines
from celltwin.lab.reports.page import Section, write_report

_MOST_CELLS = 40
_SHOWN = {
    "prb": ("PRB use", "share"),
    "throughput_mbps": ("user throughput", "Mbit/s"),
    "connected": ("connected", "UEs"),
}


def errors_table(results: dict[str, Any]) -> pd.DataFrame:
    held_out = results["held_out"]
    rows = {"the twin": held_out, "same hour": held_out["same_hour"], "regression": held_out["regression"]}
    return pd.DataFrame(
        {"predictor": name} | {key: own[key] for key in held_out["same_hour"]} for name, own in rows.items()
    )


def write_calibration_report(
    folder: Path, results: dict[str, Any], measured: Measured, simulated: Kpis, cells: pd.DataFrame
) -> None:
    held_out, unexplained = results["held_out"], results["unexplained_cells"]
    lead = (
        f"From {results['held_out_from']}, which it was not fitted to, "
        f"the twin's PRB use is off by {held_out['prb_mae_points'] or 0:.1f} points"
    )
    if held_out["throughput_median_error"] is not None:
        lead += f" and its user throughput by {held_out['throughput_median_error']:.0%}"
    explained = (
        f"The twin does not explain {', '.join(unexplained)}."
        if unexplained
        else "The twin explains every cell."
    )
    explained += " The limits are 10 points of PRB use and 35 % of throughput."
    sections = [
        Section("Held-out errors", [errors_table(results), explained, *results["caveats"], *results["notes"]])
    ]
    if steps := results["steps_in_shares"]:
        text = (
            "Carriers' shares of a sector's traffic changed at these times. "
            "The fit follows the last one before the held-out days."
        )
        sections.append(Section("Steps in the shares", [text, pd.DataFrame(steps).astype(str)]))
    worst = np.sort(np.argsort(-cells["prb_mae_points"].fillna(0).to_numpy())[:_MOST_CELLS])
    rows, times = [], measured.times[measured.split :]
    for c in worst:
        pairs = {
            key: pd.DataFrame(
                {"measured": getattr(measured.held_out, key)[c], "twin": getattr(simulated, key)[c]}, times
            )
            for key in _SHOWN
        }
        rows.append(
            [
                lines(f"{cells['cell'][c]}: {_SHOWN[key][0]}", _SHOWN[key][1], pair)
                for key, pair in pairs.items()
            ]
        )
    heading = "Measured and simulated" + (
        f", in the {_MOST_CELLS} worst cells" if len(cells) > _MOST_CELLS else ""
    )
    write_report(
        folder,
        "celltwin calibrate",
        f"{lead}.",
        [*sections, Section("By cell", [cells]), Section(heading, rows)],
    )
