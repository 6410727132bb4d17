"""The kernels' tables for a network of a given size, before anything particular is filled in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from celltwin.twin.kernels import loop, state, timers
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.kernels.radio import BUSY_BITS
from celltwin.twin.layout import Band
from celltwin.twin.link import carrier_tables, configure_link
from celltwin.twin.propagation import Array
from celltwin.twin.scenario import Link, Rrc

Tables = dict[str, Array]
_TICK_MS = 200


def blank_tables(link: Link, rrc: Rrc, bands: Sequence[Band], cell_carrier: Array, ues: int) -> Tables:
    """The fixed and the state tables."""
    cells, leaves = len(cell_carrier), timers.leaves(len(cell_carrier), ues)
    rows = {"config": 1, "run": 1, "timer": 2 * leaves, "cell": cells + 1, "ue": ues, "link": ues}
    rows["block"] = cells * state.HARQ_MS * state.MOST_GROUPS
    tables = {name: new_table(name, rows.get(name, 0)) for name in state.FIXED_TABLES | state.STATE_TABLES}
    config = tables["config"][0]
    config["cells"], config["ues"], config["carriers"], config["timer_leaves"] = (
        cells,
        ues,
        len(bands),
        leaves,
    )
    config["speedup"], config["demand_steps"], config["demand_step_ms"] = 1, 1, 1
    config["tick_ms"] = _TICK_MS
    configure_link(config, link)
    _configure_rrc(config, rrc)
    tables["carrier"], tables["fading"] = carrier_tables(config, link, bands)
    tables["carrier"]["cell_share"] = 1 / np.bincount(cell_carrier)
    tables["timer"][:] = timers.UNSET
    tables["run"]["background_step"] = -1

    cell = tables["cell"]
    cell["head"], cell["level_dbm"], cell["rank_dbm"] = -1, state.SILENT_DB, state.SILENT_DB
    cell["payload"], cell["quality"], cell["peak_bits"] = 1, 1, 1e6
    real = cell[:-1]
    real["carrier"], real["changed"], real["on"] = cell_carrier, state.ALL_UES, 1
    real["simulated"], real["busy_below"] = True, 2**BUSY_BITS
    real["gauge"][:, state.ELAPSED_MS] = 1
    return tables


def watch_tables(cells: int, ues: int) -> Tables:
    entries, grants = loop.journal_rows(cells, ues)
    rows = {"journal": 1, "entry": entries, "grant": grants, "watched": ues}
    return {name: new_table(name, rows[name]) for name in state.WATCH_TABLES}


def _configure_rrc(config: Any, rrc: Rrc) -> None:
    for name in set(Rrc.model_fields) & set(config.dtype.names):
        config[name] = getattr(rrc, name)
    config["q_out"], config["q_in"] = 10 ** (rrc.q_out_db / 10), 10 ** (rrc.q_in_db / 10)
    config["filter_kept"] = (1 - 2 ** (-rrc.filter_coefficient / 4)) ** np.arange(state.FILTER_SAMPLES)
    config["filter_kept"][config["filter_kept"] < 1e-6] = 0
