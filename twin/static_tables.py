"""All that a scenario fixes, built once and shared by its twins: the kernels' tables at time zero."""

import threading
from itertools import islice, takewhile
from typing import Any

import numpy as np

from celltwin.common.arrays import Array
from celltwin.common.times import HOUR_MS, SECOND_MS
from celltwin.twin.camping import Camping
from celltwin.twin.demand import demand_curves
from celltwin.twin.kernels import state
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.population import Population
from celltwin.twin.power import fill_power, wake_up_ms
from celltwin.twin.radio_map import beams_of, draw_map
from celltwin.twin.rates import flow_rates
from celltwin.twin.resolved import ResolvedScenario
from celltwin.twin.tables import Tables, blank_tables, write_settings

MOST_KEPT, MOST_KEPT_MAP_BYTES = 3, 600_000_000


class StaticTables:
    def __init__(self, resolved: ResolvedScenario) -> None:
        self.resolved, self.scenario, self.layout = resolved, resolved.scenario, resolved.layout
        self.curves = demand_curves(resolved)
        self.population = population = Population(resolved)
        listed_m = population.place_m[population.home < 0]
        self.map = draw_map(
            resolved, population.disc_m, population.disc_radius_m, listed_m, population.pixel_m
        )
        self.beams = beams_of(self.layout, resolved.values)
        self.receptions = self.map.receptions_under(self.beams)
        """[place, carrier], for the scenario's own powers and tilts, `beams`."""
        self.ues, self.focus = np.arange(len(population.names)), None
        if resolved.focused:
            from celltwin.twin.focus import Focus  # It needs SciPy, which is slow to load.

            self.focus = Focus(resolved, population, self.map, self._build(self.ues, flow=True))
            self.ues = self.focus.ues
        self.ue_names = [population.names[u] for u in self.ues]
        self.tables = self._build(self.ues, flow=self.scenario.fidelity == "flow")
        if self.focus:
            self.focus.narrow(self.tables)
        # What is scheduled for time zero is in force before the first UE camps.
        self.first_changes = len(list(takewhile(lambda one: not one[0] and one[2], resolved.changes)))
        values = next(islice(resolved.values_in_turn(), self.first_changes, None))
        write_settings(self.tables["cell"], values)

    def _build(self, ues: Array, *, flow: bool) -> Tables:
        scenario, layout, population = self.scenario, self.layout, self.population
        secondaries = population.secondaries[ues]
        tables = blank_tables(scenario.link, scenario.rrc, layout.grids, layout.grid, secondaries)
        tables["run"]["fidelity"] = state.FLOW if flow else state.TTI
        tables |= {
            "group": population.group_table.copy(),
            "home": population.home_table,
            "corner": population.corner_table,
        }
        tables |= {"tile": self.map.tile.ravel(), "reception": self.receptions.ravel()}
        config = tables["config"][0]
        config["west_m"], config["south_m"] = self.map.corner_m.real, self.map.corner_m.imag
        config["pixels_per_m"] = 1 / self.map.pixel_m
        config["tile_rows"], config["tile_columns"] = self.map.tile.shape
        self._fill_power(tables)
        write_settings(tables["cell"], self.resolved.values)
        self._fill_cells(tables["cell"][:-1])
        self._fill_ues(tables["ue"], ues)
        self._fill_demand(tables, ues)
        if flow:
            self._fill_rates(tables)
        return tables

    def _fill_power(self, tables: Tables) -> None:
        power, config = tables["power"], tables["config"]
        fill_power(power, self.resolved, tables["air"]["idle_interference"][tables["cell"]["air"][:-1]])
        config["wake_up_ms"] = round(wake_up_ms(self.scenario.energy) / self.resolved.speedup)
        config["shared_symbols"] = power["amplifier_w"][power["sibling"] != np.arange(len(power))].any()

    def _fill_cells(self, cell: Any) -> None:
        values, layout = self.resolved.values, self.layout
        beam_db = np.array([band.air.beam_gain_db for band in layout.bands])[layout.carrier]
        cell["site"] = layout.site
        cell["data_share"], cell["quality"] = (
            1 - values["overhead"],
            10 ** ((values["quality_offset_db"] + beam_db) / 10),
        )
        cell["peak_bits"], cell["seen_factor"] = 1000 * values["peak_rate_mbps"], values["throughput_factor"]

    def _fill_ues(self, ue: Any, ues: Array) -> None:
        population = self.population
        for name in ("key", "group", "home", "traffic"):
            ue[name] = getattr(population, name)[ues]
        ue["cell"] = self.layout.first_cell[population.sector[ues]]
        ue["x_m"], ue["y_m"] = population.place_m[ues].real, population.place_m[ues].imag
        ue["place"] = (self.map.pixels + np.cumsum(population.home < 0) - 1)[ues]
        camping = Camping(self.resolved, population)
        ue["own_carrier"], ue["usual_carrier"] = camping.own_carriers()[ues], camping.usual_carriers()[ues]

    def _fill_demand(self, tables: Tables, ues: Array) -> None:
        population, curves, speedup, config = (
            self.population,
            self.curves,
            self.resolved.speedup,
            tables["config"][0],
        )
        config["day_ms"], config["speedup"] = curves.day_ms, speedup
        config["demand_steps"], config["demand_step_ms"] = curves.levels.shape[1], curves.step_ms / speedup
        pairs = population.group * len(curves.levels) + curves.followed(population.group, population.sector)
        streams, stream = np.unique(pairs, return_inverse=True)
        tables["ue"]["stream"] = stream[ues]
        sessions = np.zeros((len(streams), curves.levels.shape[1] + 1))
        for row, (group, curve) in enumerate(zip(*np.divmod(streams, len(curves.levels)), strict=True)):
            sessions[row] = curves.sessions(
                population.group_names[group], population.groups[group], curve, speedup
            )
        tables["sessions"] = sessions.ravel()
        if self.resolved.focused:
            hour = (curves.day_ms + curves.step_ms * np.arange(curves.levels.shape[1])) // HOUR_MS % 24
            group = population.group_table[streams // len(curves.levels)]
            session_mbit = group["file_bits"][:, hour] * group["files_per_session"][:, None] / 1e6
            per_s = np.diff(sessions) * speedup * SECOND_MS / curves.step_ms
            tables["demand"] = (per_s * session_mbit).astype(np.float32).ravel()

    def _fill_rates(self, tables: Tables) -> None:
        speeds_mps, speed = np.unique(tables["group"]["fading_speed_mps"], return_inverse=True)
        rows = [flow_rates(self.scenario.link, band, mps) for mps in speeds_mps for band in self.layout.grids]
        tables["rates"] = np.concatenate([new_table("rates", 0), *rows], dtype=state.RATES)
        tables["group"]["first_rates"] = speed * len(self.layout.grids) * state.MOST_SHARERS


_KEPT: dict[ResolvedScenario, StaticTables] = {}
"""The last used comes last."""
_LOCK = threading.Lock()


def static_tables_of(resolved: ResolvedScenario) -> StaticTables:
    """The latest few are kept, and fewer if each has a large table of receptions of its own."""
    with _LOCK:
        static = _KEPT[resolved] = _KEPT.pop(resolved) if resolved in _KEPT else StaticTables(resolved)
        for older in list(_KEPT)[:-1]:
            map_bytes = sum({id(one.receptions): one.receptions.nbytes for one in _KEPT.values()}.values())
            if len(_KEPT) > MOST_KEPT or map_bytes > MOST_KEPT_MAP_BYTES:
                del _KEPT[older]
        return static


def forget_static_tables(resolved: ResolvedScenario) -> None:
    """Frees those of a scenario that will not be run again."""
    with _LOCK:
        _KEPT.pop(resolved, None)
