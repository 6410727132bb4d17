"""Simulating some sectors only: which UEs matter to them, and where their border lies."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from celltwin.common.arrays import Array
from celltwin.twin.background import Background
from celltwin.twin.kernels import state
from celltwin.twin.population import Population
from celltwin.twin.radio_map import BEAM_SETTINGS, RadioMap, beams_of, copy_of
from celltwin.twin.resolved import ResolvedScenario
from celltwin.twin.tables import Tables
from celltwin.twin.threads import thread_count

_MARGIN_DB, _NEAR_M = 2.0, 15.0
_MOVE_THE_BORDER = {*BEAM_SETTINGS, "cell_offset_db", "sleep"}
_KEPT_STAGES = 64


class Focus:
    """`whole` are the tables of the whole network at `flow`, with the scenario's own settings."""

    def __init__(
        self, resolved: ResolvedScenario, population: Population, radio_map: RadioMap, whole: Tables
    ) -> None:
        self._resolved, self._map, self._whole = resolved, radio_map, whole
        self._background = Background(resolved.layout, whole)
        numbers: dict[bytes, int] = {}
        self._values: list[Mapping[str, Array]] = []
        self._stage: list[int] = []
        """Which of those are in force after each number of scheduled changes."""
        for values in resolved.values_in_turn():
            key = hashlib.sha256(np.array(list(values.values())).tobytes()).digest()
            self._stage.append(numbers.setdefault(key, len(numbers)))
            if len(numbers) > len(self._values):
                self._values.append({name: own.copy() for name, own in values.items()})
        self._tables = lru_cache(_KEPT_STAGES)(self._stage_tables)
        self.ues = np.arange(len(population.names))
        """Those of the population that can ever come near the focus."""
        if not any(_MOVE_THE_BORDER & settings.keys() for _, _, settings in resolved.changes):
            self.ues = _ues_that_matter(population, radio_map, self.tables_after(0)["focus_distance_m"])

    def tables_after(self, changes_made: int) -> Tables:
        """The border and the background under that many of the scheduled changes."""
        return self._tables(self._stage[changes_made])

    def _stage_tables(self, stage: int) -> Tables:
        layout, values = self._resolved.layout, self._values[stage]
        beams, receptions = beams_of(layout, values), self._whole["reception"].reshape(-1, len(layout.bands))
        if beams.differ_from(first := beams_of(layout, self._values[0])).any():
            self._map.retune(receptions := copy_of(receptions), first, beams)
        rank_dbm = 10 * np.log10(beams.level_mw.clip(1e-30)) + values["cell_offset_db"]
        distance_m = self._distance_m(receptions, rank_dbm)
        if values["sleep"].any():  # A cell may refuse to, so the border holds both ways.
            asleep_m = self._distance_m(receptions, np.where(values["sleep"], state.SILENT_DB, rank_dbm))
            distance_m = np.minimum(distance_m, asleep_m)
        return self._background.tables_under(values, receptions.ravel()) | {"focus_distance_m": distance_m}

    def _distance_m(self, receptions: Array, rank_dbm: Array) -> Array:
        """From each place to the nearest one where a UE might choose a focused cell."""
        level_dbm = (
            receptions["gain_db"] + np.r_[rank_dbm, state.SILENT_DB].astype(np.float32)[receptions["cell"]]
        )
        focused = np.r_[self._resolved.simulated, False][receptions["cell"]]
        behind_db = np.where(focused, level_dbm.max(axis=2, keepdims=True) - level_dbm, np.inf).min(
            axis=(1, 2)
        )
        behind_db[level_dbm.max(axis=(1, 2)) <= state.SILENT_DB] = 0  # Or a blackout would have no UEs.
        inside = behind_db <= _MARGIN_DB
        points_m = np.c_[self._map.place_m.real, self._map.place_m.imag]
        if not inside.any():
            return np.full(len(inside), 1e6, np.float32)
        gap_m = KDTree(points_m[inside]).query(points_m, workers=thread_count())[0] - 1.5 * self._map.pixel_m
        return np.where(inside, state.BORDER_M * (behind_db > 0), gap_m.clip(0.1)).astype(np.float32)

    def narrow(self, tables: Tables) -> None:
        """Turns the cells outside the focus into background load."""
        config, simulated = tables["config"], self._resolved.simulated
        config["focused"], config["near_focus_m"] = True, _NEAR_M
        config["busy_slot_bits"] = slot_bits = self._background.slot_bits
        cell, outside = tables["cell"][:-1], ~simulated
        cell["simulated"] = simulated
        if np.bincount(cell["carrier"][simulated]).max() == 1:  # Then only the slow background interferes.
            config["tick_ms"] = max(2**slot_bits // 4, config["tick_ms"][0])
        cell["busy_below"][outside], cell["seen_factor"][outside] = 0, 0
        cell["busy_key"] = np.random.default_rng(0).integers(
            2**64, size=len(cell), dtype=np.uint64
        ) | np.uint64(1)


def _ues_that_matter(population: Population, radio_map: RadioMap, distance_m: Array) -> Array:
    inside_m, reaches = radio_map.place_m[distance_m == 0], []
    for home in population.home_table:
        outwards = np.exp(
            -1j * (home["corner_rad"] + np.pi * (1 + 2 * np.arange(home["sides"])) / home["sides"])
        )
        out_m = ((inside_m - complex(home["x_m"], home["y_m"]))[:, None] * outwards).real.max(axis=1)
        reaches.append((out_m <= home["radius_m"] * np.cos(np.pi / home["sides"]) + radio_map.pixel_m).any())
    travels = population.group_table["movement"][population.group] == state.ROUTE
    return np.flatnonzero(np.array([*reaches, True])[population.home] | travels)
