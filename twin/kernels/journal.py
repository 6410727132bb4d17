"""Tells listeners what happened: the event log, and SimPy processes that wait for something."""

import math

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.radio import is_sending, rsrp_dbm
from celltwin.twin.kernels.state import DOWNLOAD, HANDOVER, RESELECTION, Net, Record


@inline
def note(net: Net, u: int, kind: int, detail: int) -> None:
    """Call this while the UE is still in the cell where it happened."""
    if (net.journal.kinds | net.watched[u]) >> kind & 1:
        _write(net, u, kind + 0, detail + 0)


@inline
def note_secondary(net: Net, link: Record, kind: int, detail: int) -> None:
    if net.journal.kinds >> kind & 1:
        _write(net, np.int64(link.ue), kind + 0, detail + 0)
        ue, entry = net.ue[link.ue], net.entry[net.journal.entries - 1]
        entry.target, entry.serving_dbm = link.cell, rsrp_dbm(net, ue, np.int64(ue.cell))
        if is_sending(net.cell[link.cell]):
            entry.target_dbm = rsrp_dbm(net, ue, np.int64(link.cell))


@kernel
def _write(net: Net, u: int, kind: int, detail: int) -> None:
    ue, entry = net.ue[u], net.entry[net.journal.entries]
    net.journal.entries += 1
    net.journal.stop |= bool(net.watched[u] >> kind & 1)
    entry.time_ms, entry.ue, entry.cell, entry.kind, entry.detail = net.run.now_ms, u, ue.cell, kind, detail
    entry.target, entry.serving_dbm, entry.target_dbm = -1, math.nan, math.nan
    if kind == HANDOVER or kind == RESELECTION:  # noqa: SIM109
        entry.target, entry.serving_dbm, entry.target_dbm = ue.target, ue.serving_dbm, ue.target_dbm
    elif kind == DOWNLOAD:
        entry.since_ms, entry.bits = ue.file_since_ms, ue.file_bits - (ue.backlog_bits - ue.own_bits)
