"""Which secondary cells a connected UE has: added on A4 or B1, swapped on A6, and released on A2.

Those of its own technology stand on its primary cell's site. An NR cell beside an LTE one may stand anywhere.
"""

import numpy as np

from celltwin.twin.kernels.activation import follow_backlog
from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.journal import note_secondary
from celltwin.twin.kernels.listing import catch_up, replan_links, shift_gauge, unlist
from celltwin.twin.kernels.radio import loaded_sinr, reception_of, takes_ues
from celltwin.twin.kernels.state import (
    A2,
    A4,
    A6,
    ADDITION,
    B1,
    CELL_OFF,
    CELL_SLEEP,
    HEARD,
    HIGHEST_RSRP_DBM,
    IOT,
    NEVER,
    RELEASE,
    REPLACED,
    SECONDARY_ADDS,
    SECONDARY_MS,
    SILENT_DB,
    WITH_CONNECTION,
    Net,
    Record,
)


@inline
def other_technology(net: Net, ue: Record, c: int) -> bool:
    return net.air[net.cell[c].air].nr != net.air[net.cell[ue.cell].air].nr


@inline
def _present(net: Net, ue: Record, carrier: int) -> int:
    """The UE's secondary cell on that carrier, or -1."""
    for at in range(ue.first_secondary, ue.first_secondary + ue.secondaries):
        if net.link[at].cell >= 0 and net.cell[net.link[at].cell].carrier == carrier:
            return np.int64(net.link[at].cell)
    return -1


@kernel
def _candidate(net: Net, ue: Record, carrier: int) -> int:
    """The cell that the UE should have on that carrier if it has room, or -1."""
    primary, reception, present = (
        net.cell[ue.cell],
        reception_of(net, ue, carrier),
        _present(net, ue, carrier),
    )
    anywhere = net.air[net.carrier[carrier].air].nr != net.air[primary.air].nr
    best, best_dbm = -1, np.float64(SILENT_DB)
    for k in range(HEARD):
        c = np.int64(reception.cell[k])
        cell = net.cell[c]
        margin_db = reception.gain_db[k] + cell.level_dbm - cell.secondary_threshold_dbm
        ranked_dbm = np.float64(reception.gain_db[k] + cell.rank_dbm)
        if c == present:
            margin_db += net.config.release_margin_db + 2 * primary.hysteresis_db
            ranked_dbm += primary.a6_offset_db + primary.hysteresis_db
        allowed = (anywhere or cell.site == primary.site) and cell.secondary_threshold_dbm < HIGHEST_RSRP_DBM
        wins = allowed and margin_db > primary.hysteresis_db and ranked_dbm > best_dbm
        # An offset may rank first a cell that the UE could not use, which must not hide the next.
        if wins and loaded_sinr(net, ue, c) > (net.config.q_out if c == present else net.config.q_in):
            best, best_dbm = c, ranked_dbm
    return best


@inline
def _wish(net: Net, ue: Record, blind: bool) -> tuple[int, bool]:
    """Puts the cells that the UE should have in `scratch_cell`. Returns how many, and whether any is new."""
    primary, wanted, new = net.cell[ue.cell], 0, False
    room, partners = min(ue.secondaries, primary.max_carriers - 1), net.group[ue.group].partners
    for number in range(net.config.carriers - 1):
        carrier = np.int64(partners[primary.carrier, number])
        if carrier < 0 or wanted == room:
            break
        c = _candidate(net, ue, carrier)
        fresh = c != _present(net, ue, carrier)
        if c >= 0 and not (blind and fresh and other_technology(net, ue, c)):
            net.run.scratch_cell[wanted] = c
            wanted, new = wanted + 1, new or fresh
    return wanted, new


@kernel
def _release(net: Net, at: int, cause: int) -> None:
    link = net.link[at]
    ue = net.ue[link.ue]
    note_secondary(net, link, RELEASE, cause)
    if link.listed:
        catch_up(net, ue)
        unlist(net, at)
        replan_links(net, ue)
    shift_gauge(net.cell[link.cell], SECONDARY_MS, -(ue.traffic != IOT), net.run.now_ms)
    link.cell, link.active, link.activation_ms = -1, False, NEVER


@inline
def _add(net: Net, ue: Record, c: int, cause: int) -> None:
    at = np.int64(ue.first_secondary)
    while net.link[at].cell >= 0:
        at += 1
    net.link[at].cell = c
    note_secondary(net, net.link[at], ADDITION, cause)
    shift_gauge(net.cell[c], SECONDARY_MS, ue.traffic != IOT, net.run.now_ms)
    net.cell[c].total[SECONDARY_ADDS] += 1


@inline
def _reconfigure(net: Net, ue: Record, wanted: int) -> None:
    swapped = 0
    for at in range(ue.first_secondary, ue.first_secondary + ue.secondaries):
        c = np.int64(net.link[at].cell)
        if c < 0:
            continue
        carrier, successor = np.int64(net.cell[c].carrier), -1
        for number in range(wanted):
            if net.cell[net.run.scratch_cell[number]].carrier == carrier:
                successor = np.int64(net.run.scratch_cell[number])
        if successor < 0:
            _release(net, at, np.int64(A2 if _candidate(net, ue, carrier) < 0 else REPLACED))
        elif successor != c:
            swapped |= 1 << carrier
            _release(net, at, np.int64(A6))
    for number in range(wanted):
        new = np.int64(net.run.scratch_cell[number])
        carrier = np.int64(net.cell[new].carrier)
        if _present(net, ue, carrier) < 0:
            cause = A6 if swapped >> carrier & 1 else B1 if other_technology(net, ue, new) else A4
            _add(net, ue, new, cause)


@kernel
def review_secondaries(net: Net, ue: Record, connecting: bool) -> int:
    """Returns when the UE must look again.

    On `connecting`, cells of its own technology are added at once. All else waits for the time-to-trigger.
    """
    wanted, differs = _wish(net, ue, connecting)
    held = 0
    for at in range(ue.first_secondary, ue.first_secondary + ue.secondaries):
        held += net.link[at].cell >= 0
    if not differs and held == wanted:
        ue.secondaries_due_ms = NEVER
    elif connecting or ue.secondaries_due_ms <= net.run.now_ms:
        ue.secondaries_due_ms = NEVER
        _reconfigure(net, ue, wanted)
    elif ue.secondaries_due_ms == NEVER:
        ue.secondaries_due_ms = net.run.now_ms + max(net.cell[ue.cell].time_to_trigger_ms, 1)
    if not connecting:  # Then `reconcile` follows. Here a cell may be new, or `activation_kb` lower.
        follow_backlog(net, ue, np.bool_(False))
    return ue.secondaries_due_ms


@kernel
def release_secondaries(net: Net, ue: Record, only_off: bool) -> None:
    """All of them, or those whose cells are off or going to sleep."""
    for at in range(ue.first_secondary, ue.first_secondary + ue.secondaries):
        c = net.link[at].cell
        if c >= 0 and not (only_off and takes_ues(net.cell[c])):
            cause = CELL_SLEEP if net.cell[c].on else CELL_OFF
            _release(net, at, np.int64(cause if only_off else WITH_CONNECTION))
