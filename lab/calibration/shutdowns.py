"""The periods in which a record has cells off, as a scenario's changes: sleep, or else outages."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from celltwin.common.arrays import Mask
from celltwin.common.times import DAY_MS
from celltwin.twin.layout import Layout
from celltwin.twin.units import format_span

if TYPE_CHECKING:
    from celltwin.lab.calibration.measured import Measured
    from celltwin.lab.calibration.playing import Stretch

_SLEEP, _OUTAGE = ("sleep", True), ("on", False)


def shutdowns(record: "Measured | Stretch", layout: Layout) -> list[dict[str, Any]]:
    """All those of the record, so that any stretch of the demand is played with its own.

    A cell sleeps if it is back within a day, and its sector has another that is on. All else is an outage.
    """
    sector = layout.sector[[layout.cell_index[name] for name in record.cells]]
    dark = ~pd.DataFrame(record.on).groupby(sector).transform("any").to_numpy(bool)
    cells = defaultdict[tuple[int, int, tuple[str, bool]], list[str]](list)
    for name, on, out in zip(record.cells, record.on, dark.copy(), strict=True):
        for first, end in _spells(~on):
            if (end - first) * record.step_ms >= DAY_MS:
                out[first:end] = True
            elif not out[first:end].all():
                cells[first, end, _SLEEP].append(name)
        for first, end in _spells(out):
            cells[first, end, _OUTAGE].append(name)
    return [
        {
            "at": record.times[first].astype("datetime64[s]").item(),
            "duration": format_span((end - first) * record.step_ms),
            "with_trace": True,
            "cells": own,
            setting: value,
        }
        for (first, end, (setting, value)), own in sorted(cells.items())
    ]


def _spells(flags: Mask) -> list[list[int]]:
    spells: list[list[int]] = (
        np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    )
    return spells
