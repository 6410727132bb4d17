"""Settings under which a UE that stands still is moved from cell to cell for ever.

The conditions are the entering ones of TS 36.331, 5.5.4, and TS 36.304, 5.2.4.5. A UE may hear its
neighbours at any levels, so a loop counts wherever some levels would close it.
"""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from celltwin.common.arrays import Array
from celltwin.twin.coverage import neighbour_graph
from celltwin.twin.resolved import ResolvedScenario
from celltwin.twin.settings import PER_CARRIER, RSRP_HIGH_DBM

_THRESHOLDS = ("a2_threshold_dbm", "a4_threshold_dbm", "a5_threshold1_dbm", "a5_threshold2_dbm")
CAUSES = {
    "A3": ("a3_offset_db", "hysteresis_db"),
    "A6": ("a6_offset_db", "hysteresis_db"),
    "A4/A5": (*_THRESHOLDS, "hysteresis_db", "cell_offset_db"),
    "idle": (PER_CARRIER,),
}
"""The settings that can close each kind of loop."""

Loop = tuple[str, int, int]
"""Its kind, and the cells from and to which one of its moves goes."""


class Loops:
    def __init__(self, resolved: ResolvedScenario) -> None:
        self._resolved, layout = resolved, resolved.layout
        number = {name: c for c, name in enumerate(layout.cell_names)}
        edges = [(number[a], number[b]) for a, b in neighbour_graph(resolved).edges]
        one, other = layout.sector[np.array(edges, int).reshape(-1, 2).T]
        cells = np.arange(len(number))
        member = coo_array((np.ones(len(cells)), (cells, layout.sector)))
        borders = coo_array((np.ones(len(one)), (one, other)), shape=(member.shape[1],) * 2)
        # Any two cells of one sector, or of two sectors that meet on some carrier.
        source, target = (member @ (borders + borders.T) @ member.T).nonzero()
        same = layout.carrier[source] == layout.carrier[target]
        self._within = source[same & (source != target)], target[same & (source != target)]
        self._between = source[~same], target[~same]

    def of(self, values: Mapping[str, Array]) -> set[Loop]:
        """`values` has each setting's value in each cell."""
        found = self._within_carriers(values) | self._between_carriers(values) | self._when_idle(values)
        return {
            (kind, a, b)
            for kind, (sources, targets) in found.items()
            for a, b in zip(sources.tolist(), targets.tolist(), strict=True)
        }

    def _within_carriers(self, values: Mapping[str, Array]) -> dict[str, tuple[Array, Array]]:
        """A cell's own offset counts for it on the way in and on the way out, so it cancels."""
        (a, b), margin_db = self._within, values["a3_offset_db"] + values["hysteresis_db"]
        back = margin_db[a] + margin_db[b] <= 0
        if len(self._between[0]):
            # A UE that is handed to a weaker cell can return to the stronger by way of another carrier.
            back |= margin_db[a] < 0
        swapping = np.flatnonzero(values["a6_offset_db"] + values["hysteresis_db"] <= 0)
        return {"A3": (a[back], b[back]), "A6": (swapping, swapping)}

    def _between_carriers(self, values: Mapping[str, Array]) -> dict[str, tuple[Array, Array]]:
        """A loop of any length is a cycle among the cells' two exits, by A4 and by A5."""
        (a, b), hysteresis_db, cells = self._between, values["hysteresis_db"], len(values["on"])
        measures_dbm, a4_dbm = values["a2_threshold_dbm"], values["a4_threshold_dbm"]
        # [exit, cell]: a UE leaves below the first level, for a cell that it hears above the second.
        below_dbm = np.array([measures_dbm, np.minimum(measures_dbm, values["a5_threshold1_dbm"])])
        below_dbm[0, a4_dbm >= RSRP_HIGH_DBM] = -np.inf
        above_dbm = np.array([a4_dbm, values["a5_threshold2_dbm"]]) + hysteresis_db
        arrives_dbm = above_dbm[:, a] - values["cell_offset_db"][b]
        by, then, pair = np.nonzero(arrives_dbm[:, None] < (below_dbm - hysteresis_db)[:, b])
        source, target = by * cells + a[pair], then * cells + b[pair]
        moves = coo_array((np.ones(len(pair)), (source, target)), shape=(2 * cells,) * 2)
        part = connected_components(moves, connection="strong")[1]
        closed = pair[part[source] == part[target]]
        return {"A4/A5": (a[closed], b[closed])}

    def _when_idle(self, values: Mapping[str, Array]) -> dict[str, tuple[Array, Array]]:
        """Balancing must not send a UE to a cell so weak that it leaves again for coverage."""
        resolved, layout = self._resolved, self._resolved.layout
        sent_dbm = np.array([values[name] for name in resolved.flat_names(PER_CARRIER)])
        # A UE may hear a carrier from further off than the neighbours, so any of its cells stands for it.
        carrier, cell = np.nonzero(sent_dbm < resolved.scenario.rrc.serving_low_dbm)
        return {"idle": (cell, np.unique(layout.carrier, return_index=True)[1][carrier])}
