"""The scenario that a calibration makes of a network's cells and the fitted values."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.common.arrays import Floats, Mask, Times
from celltwin.common.errors import InputError
from celltwin.common.times import HOUR_MS
from celltwin.data.tidy import write_table
from celltwin.lab.calibration.cells import COLUMNS, GUESSED, MOBILITY, USERS_SHARE_OF_SPACING
from celltwin.lab.calibration.measured import Measured
from celltwin.lab.calibration.shares import hourly_shares, recency
from celltwin.lab.calibration.shutdowns import shutdowns
from celltwin.lab.calibration.surrogate import Values
from celltwin.lab.calibration.widths import LOW_BAND_MHZ
from celltwin.twin.layout import Layout, lay_out
from celltwin.twin.loader import load_scenario, with_overrides
from celltwin.twin.propagation import antenna_gain_db
from celltwin.twin.scenario import FORMAT_VERSION, Antenna, Scenario
from celltwin.twin.settings import MOST_AGGREGATED, RSRP_HIGH_DBM
from celltwin.twin.units import format_span

Raw = dict[str, Any]
SITES, DEMAND, TWINS = "sites.csv", "demand.csv", "twins.csv"
_FILES_PER_SESSION, _READING_S, _USUAL_CONNECTION_S, _USUAL_FILE_MB = 2, 8.0, 30.0, 1.0
_FILE_RANGE_MB = (0.1, 50.0)
_UES_PER_CONNECTED, _FEWEST_UES, _MOST_UES, _MOST_IN_ALL = 6, 200, 1000, 100_000
_VIDEO_SHARE = 0.7
_WALLS_DB, RSRP_SPREAD_DB = 15.0, 6.0
_GIVEN = {"idle_interference": "link", "throughput_factor": "settings"}
"""The fitted values that --set may give instead, and their tables."""
_OF_CELLS = ("overhead", "peak_rate_mbps", "quality_offset_db")


@dataclass(frozen=True)
class Draft:
    """All that goes into the scenario but the fitted values."""

    folder: Path
    cells: pd.DataFrame
    measured: Measured
    overrides: Mapping[str, Any]
    speed_mps: float = 2.0

    @property
    def names(self) -> list[str]:
        return self.measured.cells

    def layout(self) -> Layout:
        sites = self.cells[list(COLUMNS)].fillna({"technology": "lte"})
        write_table(sites.dropna(axis=1, how="all"), self.folder / SITES)
        given = with_overrides({}, self.overrides)
        own: Raw = {key: given[key] for key in ("network", "carriers", "link") if key in given}
        return lay_out(
            Scenario.model_validate(with_overrides(own, {"network.sites": str(self.folder / SITES)}))
        )

    def given_values(self) -> dict[str, float]:
        given = with_overrides({}, self.overrides)
        tables = [
            given.get("settings", {}),
            *given.get("carriers", {}).values(),
            *given.get("cells", {}).values(),
        ]
        if fitted := [key for key in _OF_CELLS if any(key in table for table in tables)]:
            raise InputError(f"--set: {fitted[0]} is fitted for each cell. Change it in a run of the result.")
        return {key: given[table][key] for key, table in _GIVEN.items() if key in given.get(table, {})}

    def scenario(self, values: Values, end: int) -> Scenario:
        """Loaded, with each sector's carried volume as its demand."""
        raw = self.raw(values, self.measured.filled_mbps, end)
        return load_scenario(raw, folder=self.folder)

    def raw(self, values: Values, demand_mbps: Floats, end: int) -> Raw:
        """As TOML, from what the periods before `end` say. It writes the files that it names."""
        measured, layout = self.measured, self.layout()
        self._write_demand(demand_mbps)
        period = format_span(measured.step_ms)
        connection_s = max(measured.connection_s(end) or _USUAL_CONNECTION_S, 2 * _READING_S + 2)
        raw: Raw = {
            "version": FORMAT_VERSION,
            "start": _time_of(measured.times, measured.split),
            "duration": format_span((len(measured.times) - measured.split) * measured.step_ms),
            "fidelity": "flow",
            "network": {
                "sites": SITES,
                "map_resolution_m": float(np.clip(round(np.median(layout.spacing_m) / 25), 20, 1000)),
                "planned_walls_db": _planned_walls_db(layout),
            },
            # Shadowing that sites mostly share spreads RSRP as usual, and leaves users in their sectors.
            "propagation": {"site_correlation": 0.9},
            "link": {"idle_interference": _rounded(values.idle_interference[0])},
            "settings": {"throughput_factor": _rounded(values.throughput_factor[0])},
            "rrc": {"inactivity_timer": format_span(round(connection_s - _READING_S) * 1000)},
            "demand": {"trace": DEMAND, "normalise": False},
            "roles": {"balancer": {"period": period}},
            "output": {"interval": period},
            "carriers": self._carriers(layout, values, end),
            "cells": self._cells(values),
            "ues": self._groups(layout, values, demand_mbps, end, connection_s),
            "changes": shutdowns(measured, layout),
        }
        if measured.pattern:
            raw["demand"]["pattern"] = measured.pattern
        given = with_overrides({}, self.overrides).get("propagation", {})
        if own_shadows := given.get("model", "macro") not in ("macro", "free_space"):
            del raw["propagation"]
        if own_shadows or "penetration_db" in given:
            del raw["network"]["planned_walls_db"]
        return with_overrides(raw, self.overrides)

    def _write_demand(self, demand_mbps: Floats) -> None:
        sectors, times = self.cells["sector"].unique(), self.measured.times
        rows = {"time": np.tile(times, len(sectors)), "cell": sectors.repeat(len(times))}
        sums = pd.DataFrame(demand_mbps).groupby(self.measured.sector).sum().to_numpy()
        write_table(pd.DataFrame(rows | {"demand": sums.ravel().round(4)}), self.folder / DEMAND)

    def _carriers(self, layout: Layout, values: Values, end: int) -> Raw:
        """Users who lose their own carrier go to the one that carries most, and to a low band last."""
        carrier = layout.carrier[[layout.cell_index[name] for name in self.names]]
        first = np.bincount(carrier, self.measured.filled_mbps[:, :end].sum(axis=1)).argmax()
        tables: Raw = {}
        for number, band in enumerate(layout.bands):
            own = tables[band.name] = Raw()
            if len(layout.bands) > 1:
                low = band.frequency_mhz < LOW_BAND_MHZ
                own["reselection_priority"] = 6 if band.air.nr else 5 if number == first else 4 - low
            if aggregates(values).any() and not values.secondary[carrier == number].any():
                own["secondary_threshold_dbm"] = RSRP_HIGH_DBM
        return tables

    def _cells(self, values: Values) -> Raw:
        fitted = values.overhead, values.peak_rate_mbps, values.cell_db
        return {
            cell["cell"]: dict(zip(_OF_CELLS, (_rounded(one[c]) for one in fitted), strict=True))
            | {name: cell[name] for name in MOBILITY if pd.notna(cell.get(name))}
            for c, cell in enumerate(self.cells.to_dict("records"))
        }

    def _groups(
        self, layout: Layout, values: Values, demand_mbps: Floats, end: int, connection_s: float
    ) -> Raw:
        measured = self.measured
        most = np.nan_to_num(measured.kpis.connected[:, :end]).max(axis=1)
        counts = np.clip(_UES_PER_CONNECTED * most, _FEWEST_UES, _MOST_UES)
        counts = np.maximum(counts * min(_MOST_IN_ALL / counts.sum(), 1), 1.5 * most + 20).astype(int)
        share, file_mb = (
            hourly_shares(measured, demand_mbps, end),
            _file_mb(measured, end, connection_s, counts),
        )
        groups = {}
        for c, (name, aggregating) in enumerate(zip(self.names, aggregates(values), strict=True)):
            plan = layout.plans[layout.cell_index[name]]
            groups[name] = {
                "per_sector": int(counts[c]),
                "sectors": [plan.sector],
                "camping": {plan.band.name: 1},
                "movement": "random",
                "speed_mps": self.speed_mps,
                "quality_offset_db": _rounded(values.users_db[c]),
                "offered_mbps": _rounded(share[c] / counts[c]),
                "files_per_session": _FILES_PER_SESSION,
                "file_sizes": "uniform",
                "file_mb": _rounded(file_mb[c]),
                "reading_times": "fixed",
                "reading_s": _READING_S,
                "video_share": _VIDEO_SHARE,
                "video_mbps": _rounded(values.video_mbps[c]),
            }
            if values.hour_db.any():
                groups[name]["hourly_offset_db"] = values.hour_db[c].round(2).tolist()
            if aggregating:
                groups[name]["max_carriers"] = MOST_AGGREGATED
                groups[name]["aggregating_share"] = _rounded(values.aggregating_share[c])
        return groups

    @property
    def guessed_widths(self) -> Mask:
        return np.array(["bandwidth_mhz" in marks.split() for marks in self.cells[GUESSED]])

    def guessed_mhz(self) -> dict[str, float]:
        """By carrier."""
        layout = self.layout()
        bands = [
            layout.plans[layout.cell_index[name]].band for name in np.array(self.names)[self.guessed_widths]
        ]
        return {band.name: band.bandwidth_mhz for band in bands}


def aggregates(values: Values) -> Mask:
    return (values.aggregating_share > 0) & values.secondary.any()


def _planned_walls_db(layout: Layout) -> float:
    """Less what a guessed tilt takes from the average user, or close sites would have the worse coverage."""
    seen_deg = np.degrees(
        np.arctan(layout.height_m / (USERS_SHARE_OF_SPACING * layout.spacing_m[layout.site]))
    )
    aimed_db, tilted_db = (
        antenna_gain_db(Antenna(), 0 * seen_deg, seen_deg, deg) for deg in (seen_deg, layout.usual_tilt_deg)
    )
    guessed = ["tilt_deg" not in plan.settings for plan in layout.plans]
    return round(max(_WALLS_DB - float(np.median((aimed_db - tilted_db) * guessed)), RSRP_SPREAD_DB), 1)


def _file_mb(measured: Measured, end: int, connection_s: float, counts: Floats) -> Floats:
    """[cell, hour or 1]: the size at which the cell's volume keeps as many users connected as were."""
    kpis, hour = measured.kpis[:, :end], measured.hour[:end]
    # Sessions of one UE may overlap, and then share a connection.
    sessions_per_s = (
        -np.log1p(-(kpis.connected / counts[:, None]).clip(0, 0.9)) * counts[:, None] / connection_s
    )
    known = (sessions_per_s > 0) & (kpis.carried_mbps > 0)
    log_mb = np.log(np.where(known, kpis.carried_mbps / (8 * _FILES_PER_SESSION * sessions_per_s + 1e-12), 1))
    near = 0.02 + np.exp(-(((hour[:, None] - np.arange(24) + 12) % 24 - 12) ** 2) / 0.8)
    weight = known * recency(measured, end)
    if measured.step_ms > 6 * HOUR_MS:
        near, weight = np.ones((end, 1)), weight * np.nan_to_num(kpis.carried_mbps)
    return np.exp(((weight * log_mb) @ near + 1e-9 * np.log(_USUAL_FILE_MB)) / (weight @ near + 1e-9)).clip(
        *_FILE_RANGE_MB
    )


def _time_of(times: Times, step: int) -> datetime:
    return times[step].astype("datetime64[s]").item()


def _rounded(values: Any) -> Any:
    return [_rounded(value) for value in values] if np.ndim(values) else float(f"{values:.4g}")
