"""The compiled stride, and the few commands that change a network from outside."""

import numpy as np

from celltwin.twin.kernels import flow, flow_sharing, tti
from celltwin.twin.kernels.activation import on_activation_timer
from celltwin.twin.kernels.cells import apply_settings, follow_demand, review_loads
from celltwin.twin.kernels.compiler import entry, inline
from celltwin.twin.kernels.memory import open_net
from celltwin.twin.kernels.radio import rsrp_dbm, set_activity
from celltwin.twin.kernels.rrc import on_procedure_timer, start_handover
from celltwin.twin.kernels.simd import prefetch
from celltwin.twin.kernels.sleep import on_review_timer, step_sleep
from celltwin.twin.kernels.state import CACHED_UES, MOST_GROUPS, NEVER, ORDERED, PARKED, TTI, Net
from celltwin.twin.kernels.timers import (
    ARRIVAL,
    FILE,
    NUMBER_BITS,
    PER_UE,
    PROCEDURE,
    REVIEW,
    arm,
    arm_cell,
    review_due_ms,
    runner_up,
)
from celltwin.twin.kernels.traffic import on_arrival_timer, on_file_timer, request
from celltwin.twin.kernels.ue_lifecycle import begin, on_measure_timer, recall, switch_on, wake_if_near

ADVANCE, BEGIN, APPLY_SETTINGS, DOWNLOAD, HAND_OVER, ZOOM, REFOCUS = range(7)
JOURNAL_ENTRIES = 2**16
"""A stride ends when the journal holds this many. Its tables have room for one more step beyond."""


def journal_rows(cells: int, links: int) -> tuple[int, int]:
    """The rows that the tables `entry` and `grant` need."""
    return JOURNAL_ENTRIES + 4 * links + 16, JOURNAL_ENTRIES + 2 * MOST_GROUPS * cells


@inline
def _fetch_for(net: Net, number: int) -> None:
    """Starts to bring what a timer will need into the cache."""
    ue_timer = number - 1 - net.config.cells
    if 0 <= ue_timer < PER_UE * net.config.ues:
        prefetch(net.ue[ue_timer // PER_UE])
    elif ue_timer < 0 < number:
        cell = net.cell[number - 1]
        prefetch(cell, 6)
        if 0 <= cell.head < net.config.ues:  # A primary link, which has its UE's number
            prefetch(net.link[cell.head])
            prefetch(net.ue[cell.head], 1)


@inline
def _fire(net: Net, number: int) -> None:
    if net.config.ues > CACHED_UES:
        _fetch_for(net, runner_up(net, number))
    ue_timer = number - 1 - net.config.cells
    if ue_timer >= PER_UE * net.config.ues:
        on_activation_timer(net, ue_timer - (PER_UE - 1) * net.config.ues)
    elif ue_timer >= 0:
        u, timer = ue_timer // PER_UE, ue_timer % PER_UE
        prefetch(net.ue[u])
        if timer == FILE:
            on_file_timer(net, u)
        elif timer == ARRIVAL and net.ue[u].phase == PARKED:
            wake_if_near(net, u)
        elif timer == ARRIVAL:
            on_arrival_timer(net, u)
        elif timer == PROCEDURE:
            on_procedure_timer(net, u)
        else:
            on_measure_timer(net, u)
    elif number == REVIEW:
        on_review_timer(net)
    else:
        flow_sharing.on_cell_timer(net, number - 1)


@inline
def _advance(net: Net, until_ms: int) -> None:
    """Ends with the timers of its last millisecond fired, and that millisecond's TTI not yet run."""
    run, journal = net.run, net.journal
    while max(journal.entries, journal.grants) < JOURNAL_ENTRIES:
        earliest = net.timer[1]
        due_ms = earliest >> NUMBER_BITS
        if due_ms <= run.now_ms:
            _fire(net, earliest & (2**NUMBER_BITS - 1))
        elif run.now_ms >= until_ms or journal.stop:
            return
        elif run.fidelity == TTI:
            tti.serve(net)
            run.now_ms += 1
        else:
            run.now_ms = min(due_ms, until_ms)


@inline
def _zoom(net: Net) -> None:
    for c in range(net.config.cells):
        flow.settle(net, net.cell[c])
        set_activity(net, net.cell[c], 0.0)
        arm_cell(net, c, NEVER)
    for at in range(net.config.links):
        if net.link[at].listed:
            flow.settle_ue(net, np.int64(net.link[at].ue))
        net.link[at].tail_ms = 0
    net.run.fidelity = TTI


@entry
def command(address: int, order: int, a: int, b: int, c: int) -> int:
    """Carries out one order and returns the time. One entry serves all, so shared kernels compile once."""
    net = open_net(address)
    if order == ADVANCE:
        _advance(net, a)
    elif order == BEGIN:
        apply_settings(net)
        review_loads(net)
        for u in range(net.config.ues):
            begin(net, u)
        step_sleep(net, np.bool_(False))
    elif order == APPLY_SETTINGS:
        apply_settings(net)
        if net.run.sleepers:  # All that is set in one millisecond is judged together.
            arm(net, np.int64(REVIEW), min(net.run.now_ms + 1, review_due_ms(net)))
    elif order == DOWNLOAD:
        if net.ue[a].phase == PARKED:
            switch_on(net, a)
        request(net, a, b, c)
    elif order == HAND_OVER:
        ue = net.ue[a]
        start_handover(net, a, b, ORDERED, rsrp_dbm(net, ue, np.int64(ue.cell)), rsrp_dbm(net, ue, b))
    elif order == ZOOM:
        _zoom(net)
    elif order == REFOCUS:
        net.run.background_step = -1
        follow_demand(net)
        for u in range(net.config.ues):
            recall(net, u)
    return net.run.now_ms
