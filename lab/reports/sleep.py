"""The report of `celltwin tune --controller sleep`."""

from pathlib import Path

import pandas as pd

from celltwin.lab.reports.figures import Figure, figure, lines
from celltwin.lab.reports.maps import cell_map
from celltwin.lab.reports.page import Section, write_report
from celltwin.lab.studies.doubts import explain_parts
from celltwin.lab.tuning.last_word import Tuned
from celltwin.lab.tuning.sleep_results import SleepResults

_MOST_CELLS, _HOUR = 100, "hour of the day"
_RULE = (
    "A cell goes to sleep when its PRB use has been under sleep_below, and that of the sector's other cells "
    "under helpers_below, for sleep_after_min. It wakes when theirs has been over wake_above for "
    "wake_after_min. A cell that is not listed never sleeps."
)
_SCHEDULE = (
    "These are the hours in which the thresholds mostly let each cell sleep, and asleep_share is how much of "
    "them it did. A cell stays awake for a user who has no other. The saving is that of the thresholds: "
    "a timer with these hours cannot wake a cell for a crowd."
)


def _when(results: SleepResults, days: str) -> list[Figure]:
    asleep, cells = 100 * results.asleep.loc[days], results.cells.set_index("cell")
    asleep.index = asleep.index / pd.Timedelta(hours=1)
    by_carrier = asleep.T.groupby(cells["carrier"], sort=False).mean().T
    chosen = cells.loc[results.thresholds["cell"]].nlargest(_MOST_CELLS, "added_sleep_h")
    names = list(chosen.sort_values(["carrier", "added_sleep_h"]).index)
    heat = {"type": "heatmap", "x": asleep.index, "y": names, "z": asleep[names].T.to_numpy(), "zmin": 0}
    heat |= {"zmax": 100, "colorscale": [[0, "#f4f6f8"], [1, "#0072b2"]], "colorbar": {"ticksuffix": " %"}}
    which = "Each cell's" if len(names) == len(results.thresholds) else f"The {len(names)} longest sleepers'"
    rows = {"type": "category", "dtick": 1}
    each = figure(f"{which} share of sleep, {days}", [heat], _HOUR, height=140 + 15 * len(names), yaxis=rows)
    return [lines(f"Cells asleep, {days}", "%", by_carrier, _HOUR), *[each] * bool(names)]


def write_sleep_report(folder: Path, tuned: Tuned, results: SleepResults, harms: pd.DataFrame) -> None:
    saving = pd.DataFrame(results.saving).T.set_axis(["kWh a day", "% of the energy"]).round(1)
    cells = results.cells.assign(may_sleep=results.cells["cell"].isin(results.thresholds["cell"]))
    by_carrier = cells.groupby("carrier", sort=False).agg(
        **{
            "cells": ("cell", "size"),
            "that may sleep": ("may_sleep", "sum"),
            "added cell-hours of sleep a day": ("added_sleep_h", "sum"),
            "kWh saved a day": ("saved_kwh", "sum"),
        }
    )
    by_sector = cells.groupby("sector", sort=False)["saved_kwh"].sum()
    sections = [
        Section(
            "The saving" if tuned.confirmed else "What was tried, and is not advised",
            [
                saving.rename_axis("saved, with a 95 % interval").reset_index(),
                by_carrier.round(1).reset_index(),
                "Cells that stay awake take over the traffic, and so draw more. The saving depends much on "
                "the radios: give their watts in energy.units, or try another energy.model.",
                cell_map(
                    results.resolved.layout, by_sector, "Saved in each sector", "kWh a day", low_is_bad=True
                ),
            ],
        ),
        Section("The harm", [harms]),
        Section(
            "Which cells sleep when",
            [
                *(one for days in results.asleep.index.unique(0) for one in _when(results, days)),
                _SCHEDULE,
                results.schedule,
            ],
        ),
        Section("The thresholds", [_RULE, results.thresholds]),
        Section("On fresh seeds", [*explain_parts(tuned.differences), tuned.differences, tuned.what_differs]),
    ]
    write_report(folder, "What can sleep", tuned.verdict, sections, tuned.warnings)
