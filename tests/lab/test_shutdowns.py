import numpy as np

from celltwin.common.times import HOUR_MS
from celltwin.lab.calibration.playing import Stretch
from celltwin.lab.calibration.shutdowns import shutdowns
from celltwin.twin.loader import load_scenario
from celltwin.twin.resolved import resolve_scenario


def test_a_night_is_sleep_but_a_dark_sector_or_a_whole_day_is_an_outage(small):
    layout = resolve_scenario(load_scenario(small)).layout
    cells, on = layout.cell_names[::-1], np.ones((6, 48), bool)
    off = {"S1-1-high": (1, 6), "S1-1-low": (3, 4), "S1-2-high": (8, 9), "S1-2-low": (8, 9)}
    for name, (first, end) in (off | {"S1-3-high": (20, 48)}).items():
        on[cells.index(name), first:end] = False
    times = np.datetime64("2025-05-05", "ms") + np.arange(48) * HOUR_MS
    changes = shutdowns(Stretch(cells, times, HOUR_MS, on * 1.0, on), layout)
    assert [(one["at"].hour, one["duration"], sorted(one["cells"]), "sleep" in one) for one in changes] == [
        (1, "5h", ["S1-1-high"], True),
        (3, "1h", ["S1-1-high", "S1-1-low"], False),
        (8, "1h", ["S1-2-high", "S1-2-low"], False),
        (20, "28h", ["S1-3-high"], False),
    ]
