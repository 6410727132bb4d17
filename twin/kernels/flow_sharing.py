"""How a cell's UEs share it at the `flow` fidelity, and when that must be worked out again."""

import math

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.delivery import bits_to_next_end
from celltwin.twin.kernels.flow import settle
from celltwin.twin.kernels.flow_link import look, rates_of
from celltwin.twin.kernels.radio import set_activity
from celltwin.twin.kernels.state import IOT, NEVER, Net, Record
from celltwin.twin.kernels.timers import arm_cell

_VISITOR_TICKS = 8
_NO_PEAK_BITS = 1e6
_SHORT_MS = 40
"""Within this of its end, the part of a download's last TTI that it leaves to others is worth counting."""


@inline
def _in_rank(net: Net, u: int, leftover: bool) -> bool:
    yields = net.config.iot_leftover & (net.ue[u].traffic == IOT)
    return (yields == leftover) & (net.link[u].tail_ms == 0)


@inline
def _left_bits(net: Net, u: int) -> float:
    return bits_to_next_end(net.ue[u]) - net.link[u].carried_bits


@kernel
def _fill_to_needs(
    net: Net, cell: Record, leftover: bool, sharers: int, budget: float, span_ms: int
) -> float:
    """Water-filling, for UEs that their peak rate or their download's end holds back. Returns the use."""
    grid, u = net.grid[cell.grid], np.int64(cell.head)
    while u >= 0:
        link = net.link[u]
        if _in_rank(net, u, leftover):
            rates = rates_of(net, link, sharers)
            # A UE gets no new block in a TTI that repeats one.
            peak_bits = cell.peak_bits * (1 - rates.resent)
            link.cap_bits = min(peak_bits, (_left_bits(net, u) + 1) / span_ms * (1 + 1e-6))
            need = link.cap_bits / max(link.bits_per_ms, 1e-9)
            held = link.cap_bits >= np.float32(peak_bits)
            narrow = max(1 - need * (1 if held else span_ms), 0.0)
            need *= 1 + net.config.tune[7] * narrow + net.config.tune[8] * narrow**4
            # A block takes whole groups.
            group = grid.group_share / grid.usable_share
            link.need = need + max(group / 2, group - need) / (1 if held else span_ms)
        u = np.int64(link.next)

    share = budget / sharers
    for _ in range(sharers):
        sated, sated_share, u = 0, 0.0, np.int64(cell.head)
        while u >= 0:
            if _in_rank(net, u, leftover) and net.link[u].need <= share:
                sated += 1
                sated_share += net.link[u].need
            u = np.int64(net.link[u].next)
        if sated == sharers or (budget - sated_share) / (sharers - sated) <= share:
            break
        share = (budget - sated_share) / (sharers - sated)

    used, u = 0.0, np.int64(cell.head)
    while u >= 0:
        link = net.link[u]
        if _in_rank(net, u, leftover):
            used += min(share, link.need) * rates_of(net, link, sharers).used
            if link.need < 1:
                link.bits_per_ms = link.cap_bits * min(share / link.need, 1.0)
            else:
                link.bits_per_ms = min(link.bits_per_ms * share, link.cap_bits)
        u = np.int64(link.next)
    return used


@kernel
def _share(net: Net, cell: Record, leftover: bool, sharers: int, budget: float) -> float:
    """Gives the UEs of one rank their rates from this much of the cell. Returns the share of PRBs in use."""
    share, soonest_ms, used, u = budget / sharers, np.float64(NEVER), 0.0, np.int64(cell.head)
    while u >= 0:
        link = net.link[u]
        if _in_rank(net, u, leftover):
            rates = rates_of(net, link, sharers)
            link.bits_per_ms = rates.bits_per_ms * cell.payload
            used += share * rates.used
            bits_per_ms = min(link.bits_per_ms * share, cell.peak_bits * (1 - rates.resent))
            soonest_ms = min(soonest_ms, _left_bits(net, u) / max(bits_per_ms, 1e-9))
        u = np.int64(link.next)
    if soonest_ms < _SHORT_MS or cell.peak_bits < _NO_PEAK_BITS:
        return _fill_to_needs(net, cell, leftover, sharers, budget, max(math.ceil(soonest_ms), 1))
    u = np.int64(cell.head)
    while u >= 0:
        net.link[u].bits_per_ms *= share if _in_rank(net, u, leftover) else 1.0
        u = np.int64(net.link[u].next)
    return used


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
    first, second, u = 0, 0, np.int64(cell.head)
    while u >= 0:
        first += _in_rank(net, u, False)
        second += _in_rank(net, u, True)
        u = np.int64(net.link[u].next)
    if cell.refresh_ms <= now_ms:
        # With more downloads each lasts longer, so fewer looks give as good an average.
        ticks = max(first, 1) if cell.simulated else _VISITOR_TICKS
        cell.refresh_ms = (now_ms // net.config.tick_ms + ticks) * net.config.tick_ms

    used = 0.0
    for rank in range(2):
        sharers = second if rank else first
        if sharers:
            used += _share(
                net, cell, rank == 1, sharers, max(1 - used / net.grid[cell.grid].usable_share, 0.0)
            )

    next_ms, u = np.float64(cell.refresh_ms - now_ms), np.int64(cell.head)
    while u >= 0:
        link = net.link[u]
        cell.cqi_parts += rates_of(net, link, 1).cqi_parts
        next_ms = min(next_ms, max(_left_bits(net, u), 1e-3) / max(link.bits_per_ms, 1e-9))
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
            look(net, u, cell)
            u = np.int64(net.link[u].next)
    if ended:
        arm_cell(net, c, NEVER)  # The UE's traffic wakes in this millisecond, and plans again.
    else:
        plan(net, c)
