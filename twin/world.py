"""All that a scenario fixes, built once and shared by its twins: the kernels' tables at time zero."""

from functools import lru_cache
from typing import Any

import numpy as np

from celltwin.twin import focus
from celltwin.twin.blueprint import Blueprint
from celltwin.twin.demand import demand_curves
from celltwin.twin.kernels import state
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.population import Population
from celltwin.twin.propagation import Array
from celltwin.twin.radio_map import draw_map
from celltwin.twin.rates import flow_rates
from celltwin.twin.settings import PER_CARRIER, SETTINGS
from celltwin.twin.tables import Tables, blank_tables


class World:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.scenario, self.layout = blueprint, blueprint.scenario, blueprint.layout
        self.curves = demand_curves(blueprint)
        self.people = people = Population(blueprint)
        listed_m = people.place_m[people.home < 0]
        self.map = draw_map(blueprint, people.disc_m, people.disc_radius_m, listed_m, people.pixel_m)
        self.ues = np.arange(len(people.names))
        """Those of the population that can ever come near the focus."""
        if blueprint.focused:
            distance_m = focus.distance_m(blueprint, self.map)
            self.ues = focus.ues_that_matter(people, self.map, distance_m)
        self.ue_names = [people.names[u] for u in self.ues]
        self.tables = self._build(self.ues, flow=self.scenario.fidelity == "flow")
        if blueprint.focused:
            whole = self._build(np.arange(len(people.names)), flow=True)
            focus.narrow(self.tables, whole, blueprint, distance_m)

    def _build(self, ues: Array, *, flow: bool) -> Tables:
        scenario, layout, people = self.scenario, self.layout, self.people
        tables = blank_tables(scenario.link, scenario.rrc, layout.bands, layout.carrier, len(ues))
        tables["run"]["fidelity"] = state.FLOW if flow else state.TTI
        tables |= {
            "group": people.group_table.copy(),
            "home": people.home_table,
            "corner": people.corner_table,
        }
        tables |= {"tile": self.map.tile.ravel(), "spot": self.map.spots.ravel()}
        config = tables["config"][0]
        config["west_m"], config["south_m"] = self.map.corner_m.real, self.map.corner_m.imag
        config["pixels_per_m"], config["tile_columns"] = 1 / self.map.pixel_m, self.map.tile.shape[1]
        transceivers = int(scenario.link.antennas[0])
        config["idle_w"] = transceivers * scenario.energy.idle_w
        config["sleep_w"], config["slope"] = transceivers * scenario.energy.sleep_w, scenario.energy.slope
        self._fill_cells(tables["cell"][:-1])
        self._fill_ues(tables["ue"], ues)
        self._fill_demand(tables, ues)
        if flow:
            self._fill_rates(tables)
        return tables

    def _fill_cells(self, cell: Any) -> None:
        values = self.blueprint.values
        for name in SETTINGS.keys() - {PER_CARRIER}:
            cell[name] = values[name]
        for carrier, name in enumerate(self.blueprint.flat_names(PER_CARRIER)):
            cell[PER_CARRIER][:, carrier] = values[name]
        cell["payload"], cell["quality"] = 1 - values["overhead"], 10 ** (values["quality_offset_db"] / 10)
        cell["peak_bits"], cell["curve"] = (
            1000 * values["peak_rate_mbps"],
            self.curves.of_sector[self.layout.sector],
        )

    def _fill_ues(self, ue: Any, ues: Array) -> None:
        people = self.people
        for name in ("key", "group", "home", "traffic", "camping_draw"):
            ue[name] = getattr(people, name)[ues]
        ue["cell"] = self.layout.first_cell[people.sector[ues]]
        ue["x_m"], ue["y_m"] = people.place_m[ues].real, people.place_m[ues].imag
        ue["place"] = (self.map.pixels + np.cumsum(people.home < 0) - 1)[ues]

    def _fill_demand(self, tables: Tables, ues: Array) -> None:
        people, curves, speedup, config = (
            self.people,
            self.curves,
            self.blueprint.speedup,
            tables["config"][0],
        )
        config["day_ms"], config["speedup"] = curves.day_ms, speedup
        config["demand_steps"], config["demand_step_ms"] = curves.levels.shape[1], curves.step_ms / speedup
        pairs = people.group[ues] * len(curves.levels) + curves.of_sector[people.sector[ues]]
        streams, tables["ue"]["stream"] = np.unique(pairs, return_inverse=True)
        sessions = np.zeros((len(streams), curves.levels.shape[1] + 1))
        for row, (group, curve) in enumerate(zip(*np.divmod(streams, len(curves.levels)), strict=True)):
            sessions[row] = curves.sessions(people.group_names[group], people.groups[group], curve, speedup)
        tables["sessions"] = sessions.ravel()
        if self.blueprint.focused:
            peaks = curves.levels.max(axis=1, keepdims=True).clip(1e-30)
            tables["demand"] = (curves.levels / peaks).astype(np.float32).ravel()

    def _fill_rates(self, tables: Tables) -> None:
        speeds_mps, speed = np.unique(tables["group"]["fading_speed_mps"], return_inverse=True)
        rows = [flow_rates(self.scenario.link, band, mps) for mps in speeds_mps for band in self.layout.bands]
        tables["rates"] = np.concatenate([new_table("rates", 0), *rows], dtype=state.RATES)
        tables["group"]["first_rates"] = speed * len(self.layout.bands) * state.MOST_SHARERS


@lru_cache(3)
def world_of(blueprint: Blueprint) -> World:
    return World(blueprint)
