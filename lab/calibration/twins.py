"""twins.csv: how each plausible twin differs from the best fit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

from celltwin.common.arrays import Floats
from celltwin.data.tidy import write_table
from celltwin.lab.calibration.model import RSRP_SPREAD_DB, TWINS, Draft, aggregates
from celltwin.lab.calibration.surrogate import Values
from celltwin.twin.loader import with_overrides
from celltwin.twin.plausible import COLUMNS, UNSEEN

_VIDEO_SHARE_SPREAD, _TWIN_NOISE_DB, _DAY_DB, _TRADED_DB = 0.2, 0.3, 0.6, 2.0
_SLOW, _TELLING_SHARE = 1.5, 0.05


class Plausible(NamedTuple):
    """The other twins that fit the counters."""

    values: Sequence[Values]
    widths_mhz: Floats
    """[twin, cell]"""
    at_widths: Sequence[Values]
    """The best fit at those widths."""


def write_twins(draft: Draft, best: Values, plausible: Plausible) -> None:
    """What no counter tells varies too, in pairs."""
    names, layout, pairs = draft.names, draft.layout(), len(plausible.values) // 2
    # Orthogonal signs, so that among so few twins one doubt neither hides nor doubles another.
    signs = np.kron(hadamard(4)[np.arange(pairs) % 4], [[1], [-1]])
    noise = np.kron(np.random.default_rng(1).standard_normal((pairs, len(names))), [[1], [-1]])
    # Walls that the noise figure makes up for move RSRP, and leave SINR as it was fitted.
    given = with_overrides({}, draft.overrides).get("propagation", {})
    rsrp_db = RSRP_SPREAD_DB * ("penetration_db" not in given and given.get("model", "macro") == "macro")
    # If a width is wrong, the fit credits users with what is their carrier's, unless they use others too.
    traded_db = _TRADED_DB * draft.guessed_widths * (1 - best.aggregating_share * aggregates(best))
    # Whether users back off at all shows only where they have been slow.
    kpis = draft.measured.kpis
    slow = kpis.throughput_mbps < _SLOW * best.video_mbps[:, None]
    never_slow = np.nansum(kpis.carried_mbps * slow) < _TELLING_SHARE * np.nansum(kpis.carried_mbps)
    carrier = layout.carrier[[layout.cell_index[name] for name in names]]
    present_mhz = draft.cells["bandwidth_mhz"].to_numpy()
    first, parts = np.unique(carrier, return_index=True)[1], []
    for number, (own, mhz, refit, sign) in enumerate(zip(*plausible, signs, strict=True), 1):
        own_db = traded_db * sign[3 - carrier % 4]
        rows = {
            "": [
                *_differences(names, best, own),
                _rows("cells", names, "quality_offset_db", own_db + _TWIN_NOISE_DB * noise[number - 1]),
                _rows("ues", names, "quality_offset_db", -own_db),
                _rows("ues", names, "video_share", _VIDEO_SHARE_SPREAD * sign[0]),
            ],
            "day": [_rows("ues", names, "quality_offset_db", _DAY_DB * sign[1])],
            "video": [_rows("ues", names, "video_share", -1.0 * (never_slow and number % 4 == 2))],
            "coverage": [
                _rows("network", [""], "planned_walls_db", rsrp_db * sign[2]),
                _rows("propagation", [""], "penetration_db", rsrp_db * sign[2]),  # If a study gives it.
                _rows("link", [""], "noise_figure_db", -rsrp_db * sign[2]),
            ],
            "width": [
                _rows("carriers", layout.carrier_names, "bandwidth_mhz", (mhz - present_mhz)[first]),
                *_differences(names, best, refit),
            ],
        }
        parts += [pd.concat(some).assign(twin=number, unseen=doubt) for doubt, some in rows.items()]
    table = pd.concat(parts)
    write_table(
        table.loc[table["factor"].ne(1) | table["shift"].ne(0), [*COLUMNS, UNSEEN]], draft.folder / TWINS
    )


def _differences(names: list[str], best: Values, own: Values) -> list[pd.DataFrame]:
    return [
        _rows("cells", names, "quality_offset_db", own.cell_db - best.cell_db),
        _rows("cells", names, "overhead", own.overhead - best.overhead),
        _rows("cells", names, "peak_rate_mbps", factor=own.peak_rate_mbps / best.peak_rate_mbps),
        _rows("ues", names, "quality_offset_db", own.users_db - best.users_db),
        _rows("ues", names, "aggregating_share", own.aggregating_share - best.aggregating_share),
        _rows("ues", names, "video_mbps", factor=own.video_mbps / best.video_mbps),
        _rows("link", [""], "idle_interference", (own.idle_interference - best.idle_interference)[0]),
        _rows(
            "settings", [""], "throughput_factor", factor=(own.throughput_factor / best.throughput_factor)[0]
        ),
    ]


def _rows(table: str, names: list[str], key: str, shift: Any = 0.0, factor: Any = 1.0) -> pd.DataFrame:
    return pd.DataFrame({"table": table, "name": names, "key": key, "factor": factor, "shift": shift}).round(
        4
    )
