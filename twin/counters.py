"""Counters per cell and period. Each is a sum of a cell's running totals, or a ratio of two such sums."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from celltwin.common.arrays import Array
from celltwin.common.errors import InputError, nearest_choice
from celltwin.twin.kernels import state as s
from celltwin.twin.kernels.readings import cell_totals

if TYPE_CHECKING:
    from celltwin.twin.engine import Twin


@dataclass(frozen=True)
class Counter:
    unit: str
    meaning: str
    above: dict[int, float]
    below: dict[int, float] = field(default_factory=dict)
    scale: float = 1.0
    """Of a sum, applied last. A difference of scaled totals could round to just below 0."""
    on_request: bool = False
    """A controller gets it only if its hello names it."""


_MB, _TIME = 1 / 8e6, {s.ELAPSED_MS: 1.0}
_SENT = {s.USER_BITS: 1.0, s.IOT_BITS: 1.0, s.SECONDARY_BITS: 1.0, s.AGGREGATED_BITS: -1.0}
COUNTERS = {
    "connected_users": Counter("UEs", "Mean number in RRC connected", {s.CONNECTED_MS: 1}, _TIME),
    "active_users": Counter("UEs", "Mean number connected with data waiting", {s.ACTIVE_MS: 1}, _TIME),
    "prb_utilisation": Counter(
        "share", "Downlink resource blocks in use", {s.USED_PARTS: 1 / s.WHOLE_BAND}, _TIME
    ),
    "dl_volume_mb": Counter(
        "MB",
        "Delivered to the cell's own UEs on any carrier, IoT included",
        {s.USER_BITS: _MB, s.IOT_BITS: _MB},
    ),
    "offered_mb": Counter("MB", "Asked for by the cell's UEs", {s.OFFERED_BITS: _MB}),
    "user_throughput_mbps": Counter(
        "Mbit/s", "Users' bits over the time they had data waiting", {s.USER_BITS: 1e-3}, {s.ACTIVE_MS: 1}
    ),
    "cqi": Counter(
        "0 to 15", "Mean wideband CQI of UEs being served", {s.CQI_SUM: 1 / s.CQI_PARTS}, {s.CQI_MS: 1}
    ),
    "idle_users": Counter("UEs", "Mean number camped in RRC idle", {s.IDLE_MS: 1}, _TIME),
    "dropped_mb": Counter("MB", "Given up when patience ended", {s.DROPPED_BITS: _MB}),
    "spectral_efficiency": Counter("bit/s/Hz", "Sent by the cell, over its whole bandwidth", _SENT, _TIME),
    "bler": Counter(
        "share", "First transmissions that failed (tti only)", {s.BLOCK_ERRORS: 1}, {s.FIRST_BLOCKS: 1}
    ),
    "downloads": Counter("count", "Files completed", {s.DOWNLOADS: 1}),
    "dropped_sessions": Counter("count", "Sessions given up", {s.DROPPED_SESSIONS: 1}),
    "connections": Counter("count", "RRC connections set up", {s.CONNECTIONS: 1}),
    "handovers": Counter("count", "Completed handovers out of the cell", {s.HANDOVERS: 1}),
    "handovers_in": Counter("count", "Completed handovers into the cell", {s.HANDOVERS_IN: 1}),
    "ping_pongs": Counter("count", "Handovers straight back to the cell before", {s.PING_PONGS: 1}),
    "link_failures": Counter("count", "Radio link and handover failures", {s.LINK_FAILURES: 1}),
    "reselections": Counter("count", "Idle UEs that left the cell", {s.RESELECTIONS: 1}),
    "energy_kwh": Counter("kWh", "Drawn, with its part of a shared radio unit", {s.ENERGY_UJ: 1 / 3.6e12}),
    "on_share": Counter("share", "Time switched on and awake", {s.ON_MS: 1}, _TIME),
    "iot_volume_mb": Counter("MB", "Delivered to IoT devices", {s.IOT_BITS: _MB}),
    "iot_active_users": Counter(
        "UEs", "Mean number of IoT devices with data waiting", {s.IOT_ACTIVE_MS: 1}, _TIME
    ),
    "sent_volume_mb": Counter("MB", "Sent by the cell, as primary or secondary", _SENT, scale=_MB),
    "secondary_volume_mb": Counter("MB", "Sent by the cell as a secondary one", {s.SECONDARY_BITS: _MB}),
    "secondary_users": Counter(
        "UEs", "Mean number that have it as a secondary cell", {s.SECONDARY_MS: 1}, _TIME
    ),
    "secondary_active_users": Counter(
        "UEs",
        "Mean number of those for which it is active, with data waiting",
        {s.SECONDARY_ACTIVE_MS: 1},
        _TIME,
    ),
    "secondary_additions": Counter(
        "count", "Times that it was added as a secondary cell", {s.SECONDARY_ADDS: 1}
    ),
    "backed_off_mb": Counter("MB", "Given up by video that lowered its quality", {s.BACKED_OFF_BITS: _MB}),
    "asleep": Counter("share", "Time asleep or waking", {s.ASLEEP_MS: 1}, _TIME, on_request=True),
}
_WITHOUT_LAST_TTI = Counter(
    "Mbit/s", "", {s.USER_BITS: 1e-3, s.LAST_TTI_BITS: -1e-3}, {s.ACTIVE_MS: 1, s.LAST_TTI_MS: -1}
)


class Meter:
    """Reads counters as [counter, cell] since its last reading. A ratio with nothing below it is NaN."""

    def __init__(self, twin: "Twin", cells: Array, counters: Sequence[str] = tuple(COUNTERS)) -> None:
        for name in set(counters) - set(COUNTERS):
            raise InputError(f"There is no counter {name!r}. {nearest_choice(name, COUNTERS)}")
        cells = self._cells = twin.cell_indices(cells)
        self.cells, self.counters, self._twin = cells.copy(), list(counters), twin
        table = dict(COUNTERS)
        if twin.scenario.output.throughput == "without_last_tti":
            table["user_throughput_mbps"] = _WITHOUT_LAST_TTI
        self._weights = np.zeros((2, len(counters), s.TOTALS))
        self._is_sum = np.array([[not table[name].below] for name in counters], float).reshape(-1, 1)
        self._scale = np.ones((len(counters), len(cells)))
        for row, name in enumerate(counters):
            for side, terms in enumerate((table[name].above, table[name].below)):
                self._weights[side, row, list(terms)] = list(terms.values())
            if name == "spectral_efficiency":
                self._scale[row] = [1e-3 / twin.layout.plans[c].band.bandwidth_mhz for c in cells]
            elif name == "user_throughput_mbps":
                self._scale[row] = twin.resolved.values["throughput_factor"][cells]
            elif not table[name].below:
                # A training window stands for its period.
                self._scale[row] = table[name].scale * twin.resolved.speedup
        # A period that cuts a TDD pattern may hold more than its share of downlink slots.
        tdd = "prb_utilisation" in counters and any(band.air.tdd for band in twin.layout.bands)
        self._capped = self.counters.index("prb_utilisation") if tdd else None
        self.mark = self.totals()
        """The totals at the last reading."""

    def totals(self) -> Array:
        """[cell, total] since time zero, as whole numbers."""
        totals = np.empty((len(self._cells), s.TOTALS), np.int64)
        cell_totals(self._twin.memory.address, self._cells, totals)
        return totals

    def values(self, change: Array, missing: float = np.nan) -> Array:
        """The counters for a change of the totals."""
        sums = self._weights @ change.T.astype(float)
        below = sums[1] + self._is_sum
        below[below <= 0] = missing or np.inf
        values = self._scale * sums[0] / below
        if self._capped is not None:
            np.minimum(values[self._capped], 1, out=values[self._capped])
        return values

    def read(self, missing: float = np.nan) -> Array:
        """`missing` may be 0, for ratios that have nothing below them."""
        before, self.mark = self.mark, self.totals()
        return self.values(self.mark - before, missing)
