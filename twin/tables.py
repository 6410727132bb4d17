"""The kernels' tables for a network of a given size, before anything particular is filled in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from celltwin.common.arrays import Array
from celltwin.twin.air import Band
from celltwin.twin.kernels import loop, state, timers
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.kernels.radio import BUSY_BITS
from celltwin.twin.link import air_table, configure_scheduler, grid_tables
from celltwin.twin.scenario import Link, Rrc
from celltwin.twin.settings import PER_CARRIER, SETTINGS

Tables = dict[str, Array]
_TICK_MS = 400


def blank_tables(link: Link, rrc: Rrc, grids: Sequence[Band], cell_grid: Array, secondaries: Array) -> Tables:
    """The fixed and the state tables. `secondaries` is how many such links each UE can have."""
    airs = {band.name: band.air for band in grids}
    carriers, cells, ues = list(airs), len(cell_grid), len(secondaries)
    links, leaves = ues + int(secondaries.sum()), timers.leaves(cells, ues, int(secondaries.sum()))
    rows = {"config": 1, "run": 1, "timer": 2 * leaves, "cell": cells + 1, "ue": ues, "link": links}
    rows["carrier"], rows["block"] = len(carriers), cells * state.HARQ_SLOTS * state.MOST_GROUPS
    rows["power"] = cells
    tables = {name: new_table(name, rows.get(name, 0)) for name in state.FIXED_TABLES | state.STATE_TABLES}
    config = tables["config"][0]
    config["cells"], config["ues"], config["links"] = cells, ues, links
    config["carriers"], config["timer_leaves"] = len(carriers), leaves
    config["slots_per_ms"] = max(air.slots_per_ms for air in airs.values())
    config["several_blocks"] = config["slots_per_ms"] > 1 or links > ues
    config["speedup"], config["demand_steps"], config["demand_step_ms"] = 1, 1, 1
    config["tick_ms"] = _TICK_MS
    configure_scheduler(config, link)
    tables["air"], tables["carrier"]["air"] = air_table(link, list(airs.values()))
    _configure_rrc(config, rrc)
    tables["grid"], tables["fading"] = grid_tables(link, grids)
    tables["timer"][:] = timers.UNSET
    tables["run"]["background_step"] = -1

    tables["power"]["sibling"] = np.arange(cells)

    cell = tables["cell"]
    cell["head"], cell["level_dbm"], cell["rank_dbm"] = -1, state.SILENT_DB, state.SILENT_DB
    cell["tick_ms"] = _TICK_MS
    cell["data_share"], cell["quality"], cell["peak_bits"] = 1, 1, state.NO_PEAK_BITS
    real = cell[:-1]
    real["carrier"] = np.array([carriers.index(band.name) for band in grids])[cell_grid]
    tables["by_carrier"] = np.argsort(real["carrier"], kind="stable").astype(np.int32)
    tables["carrier"]["cells"] = counts = np.bincount(real["carrier"], minlength=len(carriers))
    tables["carrier"]["first_cell"] = counts.cumsum() - counts
    real["air"] = tables["carrier"]["air"][real["carrier"]]
    real["grid"], real["prbs"] = cell_grid, tables["grid"]["prbs"][cell_grid]
    real["changed"], real["on"], real["off_ms"], real["seen_factor"] = state.ALL_UES, 1, -1, 1
    _give_links(tables["ue"], tables["link"], secondaries)
    real["simulated"], real["busy_below"] = True, 2**BUSY_BITS
    real["gauge"][:, state.ELAPSED_MS] = 1
    return tables


def _give_links(ue: Array, link: Array, secondaries: Array) -> None:
    ues = np.arange(len(ue))
    ue["link"], ue["secondaries_due_ms"] = ues, state.NEVER
    ue["own_carrier"] = ue["usual_carrier"] = -1
    ue["secondaries"], ue["first_secondary"] = secondaries, len(ue) + secondaries.cumsum() - secondaries
    link["ue"], link["pace"], link["sibling"] = np.r_[ues, ues.repeat(secondaries)], 1, -1
    link["secondary"][len(ue) :], link["cell"][len(ue) :], link["activation_ms"] = True, -1, state.NEVER


def write_settings(cell: Array, values: Mapping[str, Array]) -> None:
    """Puts each setting's values, by cell, into the table `cell`."""
    for name in SETTINGS.keys() - {PER_CARRIER}:
        cell[name][:-1] = values[name]
    by_target = [one for name, one in values.items() if name.startswith(PER_CARRIER)]
    cell[PER_CARRIER][:-1, : len(by_target)] = np.transpose(by_target)


def watch_tables(config: Array) -> Tables:
    """For the network that this table `config` describes."""
    cells, ues, links = config[["cells", "ues", "links"]][0].item()
    entries, grants = loop.journal_rows(cells, links)
    rows = {"journal": 1, "entry": entries, "grant": grants, "watched": ues}
    return {name: new_table(name, rows[name]) for name in state.WATCH_TABLES}


def _configure_rrc(config: Any, rrc: Rrc) -> None:
    for name in set(Rrc.model_fields) & set(config.dtype.names):
        config[name] = getattr(rrc, name)
    config["q_out"], config["q_in"] = 10 ** (rrc.q_out_db / 10), 10 ** (rrc.q_in_db / 10)
    config["filter_kept"] = (1 - 2 ** (-rrc.filter_coefficient / 4)) ** np.arange(state.FILTER_SAMPLES)
    config["filter_kept"][config["filter_kept"] < 1e-6] = 0
