"""Serving at the `flow` fidelity: a cell's downloads share it as fluid.

Rates hold between the model's own events: a download's start or end, a move, and a tick that looks
at the neighbours again. Bits are settled only then, so that cutting time into strides changes nothing.
"""

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.delivery import bits_to_next_end, deliver
from celltwin.twin.kernels.flow_link import tail_ms
from celltwin.twin.kernels.state import CQI_MS, CQI_SUM, REVIEW_MS, USED_PARTS, WHOLE_BAND, Net, Record
from celltwin.twin.kernels.timers import FILE, arm_ue

_CROWD = 64


@inline
def unsettled_bits(net: Net, link: Record, elapsed_ms: int) -> int:
    return min(int(link.carried_bits + link.bits_per_ms * elapsed_ms), bits_to_next_end(net.ue[link.ue]))


@inline
def count_air_time(net: Net, cell: Record, total: Record, elapsed_ms: int) -> None:
    total[USED_PARTS] += int(np.float64(cell.activity) * WHOLE_BAND) * elapsed_ms
    total[CQI_MS] += cell.listed * elapsed_ms
    total[CQI_SUM] += cell.cqi_parts * elapsed_ms


@inline
def _settle_link(net: Net, cell: Record, link: Record, elapsed_ms: int) -> bool:
    now_ms = net.run.now_ms
    u, bits = np.int64(link.ue), unsettled_bits(net, link, elapsed_ms)
    ue = net.ue[u]
    flowed = link.carried_bits + link.bits_per_ms * elapsed_ms
    link.carried_bits = flowed - int(flowed)
    if 0 < link.tail_ms <= now_ms:
        bits, link.tail_ms, link.burst_ms = min(1, bits_to_next_end(ue)), 0, now_ms
    elif bits == ue.backlog_bits and bits:
        link.last_bits = bits if now_ms - link.burst_ms == 1 else min(link.bits_per_ms / 2, bits)
        wait_ms = tail_ms(net, link)
        link.burst_ms = now_ms
        if wait_ms:
            link.last_bits = min(link.bits_per_ms, bits)
            bits, link.tail_ms, link.bits_per_ms = bits - 1, now_ms + wait_ms, 0.0
            arm_ue(net, u, FILE, min(link.tail_ms, ue.file_due_ms))
    return deliver(net, u, cell, bits, int(link.last_bits), now_ms)


@kernel
def settle(net: Net, cell: Record) -> bool:
    """Delivers what has flowed since the cell's last event. Returns whether a download ended."""
    now_ms = net.run.now_ms
    elapsed_ms, ended = now_ms - cell.settled_ms, False
    cell.settled_ms = now_ms
    if elapsed_ms == 0:
        return ended
    count_air_time(net, cell, cell.total, elapsed_ms)
    if cell.activity > 0:
        cell.sending_ms += min(elapsed_ms, REVIEW_MS)
        cell.starts += (cell.earlier_activity == 0) & (cell.activity_ms == now_ms - elapsed_ms)
    at = np.int64(cell.head)
    while at >= 0:
        link = net.link[at]
        ended |= _settle_link(net, cell, link, elapsed_ms)
        at = np.int64(link.next)
    return ended


@inline
def can_wait(net: Net, cell: Record) -> bool:
    """In a crowd, one UE's coming or going hardly moves the others, and is not worth a pass over all."""
    return cell.listed > _CROWD and cell.settled_ms < net.run.now_ms


@kernel
def settle_for(net: Net, link: Record) -> None:
    """Before its UE's buffer changes. In a crowd this link alone is settled, and rests until a plan."""
    cell = net.cell[link.cell]
    if can_wait(net, cell):
        _settle_link(net, cell, link, net.run.now_ms - cell.settled_ms)
        link.bits_per_ms = 0.0
    else:
        settle(net, cell)
