"""Serving at the `tti` fidelity: every cell schedules, then every block is decoded or not."""

import numpy as np

from celltwin.twin.kernels.channel import capacity_of, fading_at, impairment_at, mean_over
from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.delivery import deliver
from celltwin.twin.kernels.draws import DECODING, scramble
from celltwin.twin.kernels.radio import busy_draw, is_busy, set_activity
from celltwin.twin.kernels.scheduler import first_block, schedule
from celltwin.twin.kernels.simd import count, load, spread, where
from celltwin.twin.kernels.state import (
    BLOCK_ERRORS,
    DECODE_DRAWS,
    FIRST_BLOCKS,
    HARQ_MS,
    HISTORY_MS,
    STEPS_PER_BIT,
    USED_PARTS,
    Net,
    Record,
)

_OFFSET_LIMIT_DB = np.float32(12)
_DB_PER_OCTAVE = np.float32(10 * np.log10(2))
_TOP_MCS = 28


@kernel
def _log(net: Net, c: int, block: Record, sinr_db: float, decoded: bool) -> None:
    grant = net.grant[net.journal.grants]
    net.journal.grants += 1
    grant.time_ms, grant.cell, grant.groups = net.run.now_ms, c, block.groups
    grant.ue = net.link[block.link].ue
    grant.prbs, grant.mcs, grant.rank, grant.bits = block.prbs, block.mcs, block.rank, block.bits
    grant.attempt, grant.sinr_db, grant.decoded = block.attempts, sinr_db, decoded


@inline
def _adapt(air: Record, link: Record, mcs: int, decoded: bool) -> None:
    """The outer loop. It rests at either end of the MCS table, where it would only wind up."""
    if decoded:
        link.offset_db = min(link.offset_db + air.step_up_db * np.float32(mcs < _TOP_MCS), _OFFSET_LIMIT_DB)
    elif mcs > 0:
        link.offset_db = max(link.offset_db - air.step_down_db, -_OFFSET_LIMIT_DB)


@inline
def _listen(net: Net, c: int) -> None:
    """Apart from decoding, whose branches would stall this vector work and these loads."""
    cell, now_ms, start = net.cell[c], net.run.now_ms, first_block(net, c)
    grid, air = net.grid[cell.grid], net.air[cell.air]
    end = start + cell.blocks[now_ms & (HARQ_MS - 1)]
    # No two blocks share a group, so one division and one logarithm serve them all.
    gain, impairment = spread(0), spread(1)
    for index in range(start, end):
        block = net.block[index]
        link = net.link[block.link]
        draw = scramble(net.ue[link.ue].key, DECODING, now_ms) % np.uint64(DECODE_DRAWS)
        block.margin_db = air.decode_margin_db[draw]
        fading = fading_at(net, link, grid, now_ms)
        gain = where(block.groups, load(fading.two_layers if block.rank == 2 else fading.one_layer), gain)
        impairment = where(block.groups, impairment_at(net, link, cell, now_ms), impairment)
    capacity = capacity_of(air, gain / impairment)
    for index in range(start, end):
        block = net.block[index]
        block.capacity_step = mean_over(block.groups, capacity) * np.float32(STEPS_PER_BIT)


@inline
def _transmit(net: Net, c: int, logged: bool) -> None:
    cell, now_ms = net.cell[c], net.run.now_ms
    air = net.air[cell.air]
    grid, start, slot = net.grid[cell.grid], first_block(net, c), now_ms & (HARQ_MS - 1)
    failed, prbs = 0, 0
    for index in range(start, start + cell.blocks[slot]):
        block = net.block[index]
        link = net.link[block.link]
        u = np.int64(link.ue)
        step = block.capacity_step
        sinr_db, sinr = air.db_of_capacity[step], np.float32(0)
        if block.attempts:  # Chase combining adds the attempts' SINRs.
            sinr = block.combined_sinr + air.sinr_of_capacity[step]
            sinr_db = _DB_PER_OCTAVE * np.log2(sinr)
        decoded = sinr_db + block.margin_db > air.mcs_db[block.mcs]
        if not block.attempts:
            cell.total[FIRST_BLOCKS] += 1
            cell.total[BLOCK_ERRORS] += not decoded
            cell.turns += 1
            link.turn = cell.turns
            link.in_flight_bits += block.bits
            link.average_bits += net.config.fairness_weight * np.float32(block.bits)
            _adapt(air, link, block.mcs, decoded)
        block.attempts += 1
        prbs += block.prbs
        if logged:
            _log(net, c, block, sinr_db, decoded)
        if decoded:
            link.in_flight_bits -= block.bits
            deliver(net, u, cell, block.bits, block.bits, now_ms + 1)
        elif block.attempts == air.max_transmissions:
            link.in_flight_bits -= block.bits  # RLC queues them again.
        else:
            block.combined_sinr = sinr if block.attempts > 1 else air.sinr_of_capacity[step]
            net.block[start + failed] = block
            failed += 1
    cell.blocks[slot] = failed
    cell.total[USED_PARTS] += prbs * grid.parts_per_prb


@kernel
def serve(net: Net) -> None:
    """Runs the TTI that starts now."""
    now_ms, draw = net.run.now_ms, busy_draw(net)
    slot = now_ms & (HARQ_MS - 1)
    for c in range(net.config.cells):
        cell = net.cell[c]
        used = schedule(net, c) if cell.listed | cell.blocks[slot] else 0
        if not cell.simulated:
            groups = int(cell.activity * net.grid[cell.grid].groups + 0.5)
            used = ((1 << groups) - 1) * np.int64(is_busy(cell, draw))
        elif used != cell.used[(now_ms - 1) & (HISTORY_MS - 1)]:
            set_activity(net, cell, count(used) / net.grid[cell.grid].groups)
        cell.used[now_ms & (HISTORY_MS - 1)] = used
    logged = net.journal.grants_from_ms <= now_ms < net.journal.grants_until_ms
    for c in range(net.config.cells):
        if net.cell[c].blocks[slot]:
            _listen(net, c)
            _transmit(net, c, logged and net.cell[c].simulated)
