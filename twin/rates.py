"""The rates of the `flow` fidelity, measured by running the `tti` kernels on lone cells.

A cell's rate depends on SINR, and through the scheduler's gain on how many UEs share it.
"""

from functools import lru_cache

import numpy as np

from celltwin.twin.kernels import loop, state
from celltwin.twin.kernels.memory import Memory, new_table
from celltwin.twin.layout import Band
from celltwin.twin.link import noise_dbm
from celltwin.twin.propagation import Array
from celltwin.twin.scenario import Link, Rrc
from celltwin.twin.tables import blank_tables, watch_tables

_SINR_DB = np.array([-24.0, -18, -15, -12, -9, -6, -3, 0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 34, 40])
_SHARERS = np.array([1, 1, 1, 1, 1, 1, 2, 2, 2, 4, 4, 8, 16])  # Few UEs see few fades, so those are repeated.
_SETTLE_MS, _MEASURE_MS = 250, 600


@lru_cache(256)
def _measured(link_json: str, frequency_mhz: float, bandwidth_mhz: float, speed_mps: float) -> Array:
    link, band = Link.model_validate_json(link_json), Band("", frequency_mhz, bandwidth_mhz)
    sharers = np.tile(_SHARERS, len(_SINR_DB))
    cells, ues = len(sharers), int(sharers.sum())
    never_fail = Rrc(q_out_db=-100, q_in_db=-100, min_rsrp_dbm=-200)
    tables = blank_tables(link, never_fail, [band], np.zeros(cells, int), ues) | watch_tables(cells, ues)
    tables["run"]["fidelity"] = state.TTI
    tables["cell"]["tx_power_dbm"] = 10 * np.log10(12 * band.prbs)
    tables["cell"]["a2_threshold_dbm"] = state.SILENT_DB
    spot = tables["spot"] = new_table("spot", cells)
    spot["cell"], spot["gain_db"] = cells, state.SILENT_DB
    spot["cell"][:, 0] = np.arange(cells)
    spot["gain_db"][:, 0] = noise_dbm(link) + _SINR_DB.repeat(len(_SHARERS))
    spot["gain"] = 10 ** (spot["gain_db"] / 10)
    group = tables["group"] = new_table("group", 1)
    group["bands"], group["quality"], group["fading_speed_mps"] = 1, 1, speed_mps
    ue = tables["ue"]
    ue["home"], ue["traffic"], ue["key"] = -1, state.FULL_BUFFER, np.arange(ues)
    ue["place"] = np.arange(cells).repeat(sharers)

    memory = Memory(tables)
    loop.command(memory.address, loop.BEGIN, 0, 0, 0)
    loop.command(memory.address, loop.ADVANCE, _SETTLE_MS, 0, 0)
    before = tables["cell"]["total"][:-1].copy()
    sent, journal = np.zeros(cells), tables["journal"]
    journal["grants_until_ms"] = end_ms = _SETTLE_MS + _MEASURE_MS
    while tables["run"]["now_ms"][0] < end_ms:
        loop.command(memory.address, loop.ADVANCE, end_ms, 0, 0)
        sent += np.bincount(tables["grant"]["cell"][: journal["grants"][0]], minlength=cells)
        journal["grants"] = 0
    total = (tables["cell"]["total"][:-1] - before).T

    rates = new_table("rates", state.MOST_SHARERS * state.DB_STEPS)
    rates["bits_per_ms"] = _spread(total[state.USER_BITS], _MEASURE_MS, rising=True)
    rates["used"] = _spread(total[state.USED_PARTS], state.WHOLE_BAND * _MEASURE_MS, rising=True)
    rates["bler"] = _spread(total[state.BLOCK_ERRORS], total[state.FIRST_BLOCKS])
    rates["resent"] = _spread((sent - total[state.FIRST_BLOCKS]).clip(0), sent).clip(0, 0.9)
    rates["cqi_parts"] = np.rint(_spread(total[state.CQI_SUM], total[state.CQI_MS], rising=True))
    return rates


def _spread(above: Array, below: Array | int, *, rising: bool = False) -> Array:
    """From a ratio in each cell to every number of sharers and step of SINR."""
    steps_db, counts = state.LOWEST_DB + np.arange(state.DB_STEPS) / state.STEPS_PER_DB, np.unique(_SHARERS)
    sums = np.reshape(np.broadcast_arrays(above, below), (2, len(_SINR_DB), -1)) @ (
        _SHARERS[:, None] == counts
    )
    means = sums[0] / sums[1].clip(1)
    fine = np.array(
        [
            np.interp(steps_db, _SINR_DB, mean)
            for mean in (np.maximum.accumulate(means) if rising else means).T
        ]
    )
    log_sharers = np.log(1 + np.arange(state.MOST_SHARERS))
    return np.array([np.interp(log_sharers, np.log(counts), column) for column in fine.T]).T.ravel()


def flow_rates(link: Link, band: Band, speed_mps: float) -> Array:
    """A row of the table `rates` for each number of sharers and step of SINR."""
    as_json = link.model_dump_json(by_alias=True, exclude_none=True)
    return _measured(as_json, band.frequency_mhz, band.bandwidth_mhz, speed_mps)
