"""How busy the cells outside a focus are: each one's load against the demand of the UEs that camp on it.

Nothing here looks past the first day, so a longer run has the same past.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
from scipy.sparse import coo_array

from celltwin.common.arrays import Array
from celltwin.common.times import DAY_MS
from celltwin.twin.demand import MOST_SESSIONS_PER_S
from celltwin.twin.kernels import loop, readings, state
from celltwin.twin.kernels.memory import Memory
from celltwin.twin.layout import Layout
from celltwin.twin.tables import Tables, watch_tables, write_settings
from celltwin.twin.threads import in_threads

_DROPS, _SETTLE_MS, _PILOT_MS, _SAMPLES = 10, 30_000, 120_000, 20
_LARGEST_FILE_BITS = 16e6  # Load hardly depends on size up there, and more files make a pilot less noisy.
_LIGHT_LOAD, _TOP_LOAD = 0.25, 0.5
_HOME_SHARE = 0.02
_PILOT_KEYS = 2**63  # No seed gives these.


class Background:
    def __init__(self, layout: Layout, whole: Tables) -> None:
        self._first_of_sector = layout.first_cell[layout.sector]
        self._on = ((whole["cell"]["on"] == 1) & (whole["cell"]["sleep"] == 0))[:-1]
        config, group = whole["config"].copy(), whole["group"].copy()
        steps, ue = int(config["demand_steps"][0]), whole["ue"]
        day_steps = round(DAY_MS / (config["demand_step_ms"] * config["speedup"])[0])
        peak_mbps = whole["demand"].reshape(-1, steps)[:, :day_steps].max(axis=1, initial=0).astype(float)
        self._downloading = ue["traffic"] == state.FTP
        wanted = np.bincount(ue["stream"], self._downloading, len(peak_mbps)) > 0
        peak_mbps = peak_mbps.clip(0.01 * peak_mbps.max(initial=0) or 0.1) * wanted

        file_bits = group["file_bits"].mean(axis=1)
        session_bits = np.zeros(len(peak_mbps))
        session_bits[ue["stream"]] = (file_bits * group["files_per_session"])[ue["group"]]
        weight = peak_mbps[ue["stream"]]
        usual_bits = weight @ session_bits[ue["stream"]] / weight.sum() if weight.any() else np.inf
        # About a session: 8 s for one of 4 MB. Quicker changes would average out within a download.
        self.slot_bits = int(np.clip(np.rint(13 + np.log2(usual_bits / 32e6)), 8, 13))
        """A cell is busy or silent for 2**this ms at a time."""
        self._pace = float(np.clip(usual_bits / 8e6, 0.02, 1))  # Small files need less time.

        group["file_bits"] = file_bits.clip(0, _LARGEST_FILE_BITS)[:, None]
        session_bits[ue["stream"]] = (group["file_bits"][:, 0] * group["files_per_session"])[ue["group"]]
        self._sessions_per_mbps = 1000 * _PILOT_MS / session_bits.clip(1)
        config["demand_steps"], config["demand_step_ms"] = 1, _PILOT_MS
        self._whole = whole | {"config": config, "group": group}
        self._whole["sessions"] = np.zeros(2 * len(peak_mbps))

        # The knots must reach a busy network even if the first day is quiet.
        busy, quiet = in_threads(partial(self._pilot, drop=0), [peak_mbps, 0 * peak_mbps])
        load = (busy[0] - quiet[0]).mean()
        if load < _LIGHT_LOAD:
            # Without coverage no demand makes it busy, and the pilots would drown in sessions.
            per_s = (peak_mbps * self._sessions_per_mbps).max(initial=1) * 1000 / _PILOT_MS
            peak_mbps *= min(_TOP_LOAD / max(load, 1e-3), max(MOST_SESSIONS_PER_S / per_s, 1))
        self._table = self._curves(peak_mbps)
        self._top_mbps = self._camped({}) @ peak_mbps
        self._fill_in_for_cells_off()

    def tables_under(self, values: Mapping[str, Array], receptions: Array) -> Tables:
        """The tables `background` and `source` under these settings."""
        write_settings(cell := self._whole["cell"].copy(), values)
        camped, background = self._camped({"cell": cell, "reception": receptions}).tocsr(), self._table.copy()
        background["first_source"], background["sources"] = camped.indptr[:-1], np.diff(camped.indptr)
        source = np.zeros(camped.nnz, state.SOURCE)
        knots_per_mbps = (state.LOAD_KNOTS - 1) / self._top_mbps.clip(1e-9)
        source["stream"] = camped.indices
        source["knots_per_mbps"] = camped.data * knots_per_mbps.repeat(background["sources"])
        return {"background": background, "source": source}

    def _begun(self, drop: int, changed: Tables) -> Memory:
        tables = self._whole | changed
        fresh = {name: tables[name].copy() for name in state.STATE_TABLES if name != "block"}
        fresh["run"]["key"] = _PILOT_KEYS + drop
        memory = Memory(tables | fresh | watch_tables(tables["config"]))
        loop.command(memory.address, loop.BEGIN, 0, 0, 0)
        return memory

    def _camped(self, changed: Tables) -> coo_array:
        """The mean number of UEs [cell, stream]."""
        cell, first = self._whole["cell"][:-1], self._whole["ue"][self._downloading]
        drops = np.concatenate(
            in_threads(lambda drop: self._begun(drop, changed)["ue"][self._downloading], range(_DROPS))
        )
        served = drops[drops["phase"] > state.NO_SERVICE]
        shape = len(cell), len(self._sessions_per_mbps)
        camped = coo_array((np.full(len(served), 1 / _DROPS), (served["cell"], served["stream"])), shape)
        # A cell on which nobody camps may still be handed its sector's users.
        at_home = coo_array((np.full(len(first), _HOME_SHARE), (first["cell"], first["stream"])), shape)
        return camped + at_home.tocsr()[self._first_of_sector]

    def _pilot(self, mbps: Array, drop: int) -> Array:
        """From a short run of the whole network: load, activity, its square and flicker, by cell."""
        memory = self._begun(drop, {"sessions": np.outer(mbps * self._sessions_per_mbps, [0, 1]).ravel()})
        cell, step_ms = memory["cell"][:-1], round(_PILOT_MS * self._pace / _SAMPLES)
        cells, samples = np.arange(len(cell)), np.zeros((4, len(cell)))
        before, after = np.zeros((2, len(cell), state.TOTALS), np.int64)
        now_ms = loop.command(memory.address, loop.ADVANCE, round(_SETTLE_MS * max(self._pace, 1 / 3)), 0, 0)
        readings.cell_totals(memory.address, cells, before)
        for _ in range(_SAMPLES):
            now_ms = loop.command(memory.address, loop.ADVANCE, now_ms + step_ms, 0, 0)
            samples[1:] += cell["activity"], cell["activity"] ** 2, cell["flicker"]
        readings.cell_totals(memory.address, cells, after)
        used = (after - before)[:, state.USED_PARTS] / (state.WHOLE_BAND * step_ms * _SAMPLES)
        samples[0] = _SAMPLES * (1 - (1 - used) / cell["data_share"]).clip(0, 1)
        return samples / _SAMPLES

    def _curves(self, top_mbps: Array) -> Array:
        cell = self._whole["cell"][:-1]
        table = np.zeros(len(cell), state.BACKGROUND)
        table["data_share"] = cell["data_share"]
        mbps = np.linspace(0, 1, state.LOAD_KNOTS).repeat(_DROPS)[:, None] * top_mbps
        drops = in_threads(lambda drop: self._pilot(mbps[drop], drop), range(len(mbps)))
        for knot, pilots in enumerate(np.split(np.array(drops), state.LOAD_KNOTS)):
            table["load"][:, knot], activity, square, table["flicker"][:, knot] = np.mean(pilots, axis=0)
            table["depth"][:, knot] = square / activity.clip(1e-9)
        for knot in range(state.LOAD_KNOTS - 2, -1, -1):  # A cell that was never caught sending.
            unseen = table["depth"][:, knot] == 0
            table["depth"][unseen, knot] = table["depth"][unseen, knot + 1]
        for carrier in np.unique(cell["carrier"][self._on]):
            own = (cell["carrier"] == carrier) & self._on
            table["load"][own] = _pooled(table["load"][own])
        return table

    def _fill_in_for_cells_off(self) -> None:
        """One that the schedule switches on later is like the others of its carrier, or else of any."""
        cell, on = self._whole["cell"][:-1], self._on
        for c in np.flatnonzero(~on) if on.any() else ():
            like = own if (own := on & (cell["carrier"] == cell["carrier"][c])).any() else on
            self._top_mbps[c] = self._top_mbps[like].mean()
            for name in ("load", "depth", "flicker"):
                self._table[name][c] = self._table[name][like].mean(axis=0)


def _pooled(loads: Array) -> Array:
    """Short runs are noisy. So each cell gets its carrier's mean curve, stretched along demand to fit."""
    knots, rise = np.arange(state.LOAD_KNOTS), np.sort((loads - loads[:, :1]).mean(axis=0)).clip(0)
    stretch = np.r_[0, np.geomspace(0.05, 20, 120)][:, None] * knots
    curves = np.interp(stretch, np.r_[knots, 20 * knots[-1]], np.r_[rise, 20 * rise[-1]])
    fits = (loads[:, None, :1] + curves).clip(0, 1)
    return fits[np.arange(len(loads)), ((fits - loads[:, None]) ** 2).sum(axis=2).argmin(axis=1)]
