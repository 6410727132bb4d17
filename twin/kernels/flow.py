"""Serving at the `flow` fidelity: a cell's downloads share it as fluid.

Rates hold between the model's own events: a download's start or end, a move, and a tick that looks
at the neighbours again. Bits are settled only then, so that cutting time into strides changes nothing.
"""

import math

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.delivery import bits_to_next_end, deliver
from celltwin.twin.kernels.radio import impairment, set_activity
from celltwin.twin.kernels.state import (
    CQI_MS,
    CQI_SUM,
    DB_STEPS,
    IOT,
    LOWEST_DB,
    MOST_SHARERS,
    NEVER,
    STEPS_PER_DB,
    USED_PARTS,
    WHOLE_BAND,
    Net,
    Record,
)
from celltwin.twin.kernels.timers import arm_cell

_VISITOR_TICKS = 8
_STEPS_PER_OCTAVE = np.float32(10 * math.log10(2) * STEPS_PER_DB)
_NO_PEAK_BITS = 1e6


@inline
def look(net: Net, link: Record, carrier: int) -> None:
    """Takes the UE's SINR, with each neighbour busy or not as it is at this moment."""
    step = np.float32(0.5 - LOWEST_DB * STEPS_PER_DB) - _STEPS_PER_OCTAVE * np.log2(
        impairment(net, link, carrier)
    )
    link.sinr_step = min(max(int(step), 0), DB_STEPS - 1)


@inline
def unsettled_bits(net: Net, u: int, elapsed_ms: int) -> int:
    link = net.link[u]
    return min(int(link.carried_bits + link.bits_per_ms * elapsed_ms), bits_to_next_end(net.ue[u]))


@inline
def count_air_time(net: Net, cell: Record, total: Record, elapsed_ms: int) -> None:
    total[USED_PARTS] += int(np.float64(cell.activity) * WHOLE_BAND) * elapsed_ms
    total[CQI_MS] += cell.listed * elapsed_ms
    total[CQI_SUM] += cell.cqi_parts * elapsed_ms


@kernel
def settle(net: Net, cell: Record) -> bool:
    """Delivers what has flowed since the cell's last event. Returns whether a download ended."""
    now_ms = net.run.now_ms
    elapsed_ms, ended = now_ms - cell.settled_ms, False
    cell.settled_ms = now_ms
    if elapsed_ms == 0:
        return ended
    count_air_time(net, cell, cell.total, elapsed_ms)
    u = np.int64(cell.head)
    while u >= 0:
        link, bits = net.link[u], unsettled_bits(net, u, elapsed_ms)
        flowed = link.carried_bits + link.bits_per_ms * elapsed_ms
        link.carried_bits = flowed - int(flowed)
        ended |= deliver(net, u, cell, bits, min(int(link.bits_per_ms / 2), bits), now_ms)
        u = np.int64(link.next)
    return ended


@kernel
def _users(net: Net, cell: Record) -> int:
    users, u = 0, np.int64(cell.head)
    while u >= 0:
        users += net.ue[u].traffic != IOT
        u = np.int64(net.link[u].next)
    return users


@kernel
def _share_under_peak(net: Net, cell: Record, sharers: int) -> float:
    """The share of the cell for each UE that the peak rate does not hold back (water-filling)."""
    share = 1 / sharers
    for _ in range(sharers):
        held, held_share, u = 0, 0.0, np.int64(cell.head)
        while u >= 0:
            link = net.link[u]
            if link.bits_per_ms * share > cell.peak_bits:
                held += 1
                held_share += cell.peak_bits / link.bits_per_ms
            u = np.int64(link.next)
        if held == sharers or (1 - held_share) / (sharers - held) <= share:
            break
        share = (1 - held_share) / (sharers - held)
    return share


@kernel
def plan(net: Net, c: int) -> None:
    """Shares a settled cell among its UEs, and sets its timer for the next end or tick."""
    cell, now_ms = net.cell[c], net.run.now_ms
    cell.cqi_parts = 0
    if cell.listed == 0:
        cell.refresh_ms = 0
        set_activity(net, cell, 0.0)
        arm_cell(net, c, NEVER)
        return
    users = _users(net, cell) if net.config.iot_leftover else 0
    sharers = users if users else np.int64(cell.listed)
    if cell.refresh_ms <= now_ms:
        # With more downloads each lasts longer, so fewer looks give as good an average.
        ticks = sharers if cell.simulated else _VISITOR_TICKS
        cell.refresh_ms = (now_ms // net.config.tick_ms + ticks) * net.config.tick_ms

    u = np.int64(cell.head)
    while u >= 0:
        link = net.link[u]
        rates = net.rates[link.rates + min(sharers, MOST_SHARERS) - 1]
        step = np.uint32(link.sinr_step)
        yields = users > 0 and net.ue[u].traffic == IOT
        link.bits_per_ms = 0.0 if yields else rates.bits_per_ms[step] * cell.payload
        cell.cqi_parts += rates.cqi_parts[step]
        u = np.int64(link.next)

    share = _share_under_peak(net, cell, sharers) if cell.peak_bits < _NO_PEAK_BITS else 1 / sharers
    used, next_ms, u = 0.0, np.float64(cell.refresh_ms - now_ms), np.int64(cell.head)
    while u >= 0:
        link = net.link[u]
        if link.bits_per_ms * share > cell.peak_bits:
            used += cell.peak_bits / link.bits_per_ms
            link.bits_per_ms = cell.peak_bits
        else:
            used += share * (link.bits_per_ms > 0)
            link.bits_per_ms *= share
        next_ms = min(
            next_ms, (bits_to_next_end(net.ue[u]) - link.carried_bits) / max(link.bits_per_ms, 1e-9)
        )
        u = np.int64(link.next)
    set_activity(net, cell, min(used, 1.0))
    arm_cell(net, c, now_ms + max(math.ceil(next_ms), 1))


@kernel
def on_cell_timer(net: Net, c: int) -> None:
    cell = net.cell[c]
    ended = settle(net, cell)
    if cell.refresh_ms <= net.run.now_ms:
        u = np.int64(cell.head)
        while u >= 0:
            look(net, net.link[u], cell.carrier)
            u = np.int64(net.link[u].next)
    if ended:
        arm_cell(net, c, NEVER)  # The UE's traffic wakes in this millisecond, and plans again.
    else:
        plan(net, c)
