"""Simulating some sectors only: which UEs matter to them, and how busy the other cells are."""

import numpy as np

from celltwin.twin.blueprint import Blueprint
from celltwin.twin.kernels import loop, readings, state
from celltwin.twin.kernels.memory import Memory
from celltwin.twin.population import Population
from celltwin.twin.propagation import Array
from celltwin.twin.radio_map import RadioMap, element_dbm
from celltwin.twin.tables import Tables, watch_tables

_MARGIN_DB, _NEAR_M = 2.0, 15.0
# 8 s, about a session. Quicker changes would average out within a download, and flatter it.
_BUSY_SLOT_BITS = 13
_PILOT_DROPS, _PILOT_SETTLE_MS, _PILOT_MS = 10, 30_000, 120_000


def distance_m(blueprint: Blueprint, radio_map: RadioMap) -> Array:
    """From each place to the nearest one where a UE might choose a focused cell."""
    from scipy.spatial import KDTree

    values, spots = blueprint.values, radio_map.spots
    rank_dbm = np.where(values["on"], element_dbm(blueprint) + values["cell_offset_db"], state.SILENT_DB)
    level_dbm = spots["gain_db"] + np.r_[rank_dbm, state.SILENT_DB].astype(np.float32)[spots["cell"]]
    focused = np.r_[blueprint.simulated, False][spots["cell"]]
    behind_db = np.where(focused, level_dbm.max(axis=2, keepdims=True) - level_dbm, np.inf).min(axis=(1, 2))
    inside = behind_db <= _MARGIN_DB
    points_m = np.c_[radio_map.place_m.real, radio_map.place_m.imag]
    if not inside.any():
        return np.full(len(inside), 1e6, np.float32)
    gap_m = KDTree(points_m[inside]).query(points_m)[0] - 1.5 * radio_map.pixel_m
    return np.where(inside, state.BORDER_M * (behind_db > 0), gap_m.clip(0.1)).astype(np.float32)


def ues_that_matter(people: Population, radio_map: RadioMap, distance_m: Array) -> Array:
    inside_m, reaches = radio_map.place_m[distance_m == 0], []
    for home in people.home_table:
        outwards = np.exp(
            -1j * (home["corner_rad"] + np.pi * (1 + 2 * np.arange(home["sides"])) / home["sides"])
        )
        out_m = ((inside_m - complex(home["x_m"], home["y_m"]))[:, None] * outwards).real.max(axis=1)
        reaches.append((out_m <= home["radius_m"] * np.cos(np.pi / home["sides"]) + radio_map.pixel_m).any())
    travels = people.group_table["movement"][people.group] == state.ROUTE
    return np.flatnonzero(np.array([*reaches, True])[people.home] | travels)


def narrow(tables: Tables, whole: Tables, blueprint: Blueprint, distance_m: Array) -> None:
    """Turns the cells outside the focus into background load."""
    tables["config"]["focused"], tables["focus_distance_m"] = True, distance_m
    tables["config"]["busy_slot_bits"] = _BUSY_SLOT_BITS
    tables["config"]["near_focus_m"] = _NEAR_M
    tables["background"] = _pilot_loads(whole)
    cell, outside = tables["cell"][:-1], ~blueprint.simulated
    cell["simulated"] = blueprint.simulated
    if np.bincount(cell["carrier"][~outside]).max() == 1:  # Then only the slow background interferes.
        tables["config"]["tick_ms"] = 2**_BUSY_SLOT_BITS // 4
    cell["activity"][outside], cell["busy_below"][outside] = 1, 0
    cell["busy_key"] = np.random.default_rng(0).integers(2**64, size=len(cell), dtype=np.uint64) | np.uint64(
        1
    )


def _pilot_loads(whole: Tables) -> Array:
    """Each cell's load at several shares of its peak demand, from short runs of the whole network."""
    config = whole["config"][0]
    cells, steps = np.arange(config["cells"]), config["demand_steps"]
    per_ms = np.diff(whole["sessions"].reshape(-1, steps + 1), axis=1).max(axis=1) / config["demand_step_ms"]
    config["demand_steps"], config["demand_step_ms"] = 1, _PILOT_MS
    watch, background = watch_tables(len(cells), config["ues"]), np.zeros(len(cells), state.BACKGROUND)
    totals = np.zeros((2, len(cells), state.TOTALS), np.int64)
    for knot in range(state.LOAD_KNOTS):
        sessions = np.outer(per_ms * _PILOT_MS * knot / (state.LOAD_KNOTS - 1), [0, 1]).ravel()
        for drop in range(_PILOT_DROPS):
            fresh = {name: whole[name].copy() for name in state.STATE_TABLES if name != "block"}
            fresh["run"]["key"] = 2**63 + knot * _PILOT_DROPS + drop  # No seed gives these.
            memory = Memory(whole | watch | fresh | {"sessions": sessions})
            loop.command(memory.address, loop.BEGIN, 0, 0, 0)
            for total, until_ms in zip(totals, (_PILOT_SETTLE_MS, _PILOT_SETTLE_MS + _PILOT_MS), strict=True):
                loop.command(memory.address, loop.ADVANCE, until_ms, 0, 0)
                readings.cell_totals(memory.address, cells, total)
            used = (totals[1] - totals[0])[:, state.USED_PARTS] / (state.WHOLE_BAND * _PILOT_MS)
            payload = whole["cell"]["payload"][:-1]
            background["load"][:, knot] += (1 - (1 - used) / payload).clip(0, 1) / _PILOT_DROPS
    for carrier in range(config["carriers"]):
        own = whole["cell"]["carrier"][:-1] == carrier
        background["load"][own] = _pooled(background["load"][own])
    return background


def _pooled(loads: Array) -> Array:
    """Short runs are noisy. So each cell gets its carrier's mean curve, stretched along demand to fit."""
    knots, rise = np.arange(state.LOAD_KNOTS), np.sort((loads - loads[:, :1]).mean(axis=0)).clip(0)
    stretch = np.r_[0, np.geomspace(0.05, 20, 120)][:, None] * knots
    curves = np.interp(stretch, np.r_[knots, 20 * knots[-1]], np.r_[rise, 20 * rise[-1]])
    fits = (loads[:, None, :1] + curves).clip(0, 1)
    return fits[np.arange(len(loads)), ((fits - loads[:, None]) ** 2).sum(axis=2).argmin(axis=1)]
