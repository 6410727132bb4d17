"""A UE's life between downloads: it moves, camps, reselects, and is parked while far from the focus."""

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.draws import PLACE, scramble
from celltwin.twin.kernels.listing import relink
from celltwin.twin.kernels.measurement import carry_filter, measure_connected
from celltwin.twin.kernels.mobility import drop, move, next_place
from celltwin.twin.kernels.radio import reception_of, takes_ues
from celltwin.twin.kernels.reselection import better_cell, drop_dedicated_priority, strongest_suitable
from celltwin.twin.kernels.rrc import enter, next_sample_ms, reselect
from celltwin.twin.kernels.secondary import review_secondaries
from celltwin.twin.kernels.simd import prefetch
from celltwin.twin.kernels.state import (
    BORDER_M,
    BY_COVERAGE,
    CONNECTED,
    FTP,
    HEARD,
    IDLE,
    NEVER,
    NO_SERVICE,
    PARKED,
    Net,
    Record,
)
from celltwin.twin.kernels.timers import ARRIVAL, MEASURE, arm_ue, due_ms
from celltwin.twin.kernels.traffic import await_session, can_pause, pause, resume
from celltwin.twin.kernels.triggers import aim, step


@kernel
def _camp(net: Net, ue: Record) -> bool:
    """Selects a cell and follows the priorities from it at once. Returns whether there is one."""
    c = strongest_suitable(net, ue)
    if c < 0:
        return False
    ue.cell = c
    drop_dedicated_priority(net, ue)
    c = better_cell(net, ue)
    if c >= 0:
        ue.cell = c
    return True


@inline
def _come_from_outside(net: Net, ue: Record) -> None:
    """It was on a cell outside the focus, and must cross the border by the usual rules."""
    reception = reception_of(net, ue, net.cell[ue.cell].carrier)
    for k in range(HEARD):
        cell = net.cell[reception.cell[k]]
        audible = reception.gain_db[k] + cell.level_dbm > net.config.min_rsrp_dbm
        if audible and not cell.simulated and takes_ues(cell):
            ue.cell = reception.cell[k]
            return


@kernel
def switch_on(net: Net, u: int) -> None:
    """Brings a UE in as if it had been there all along: connected, if it had data lately."""
    ue = net.ue[u]
    ue.previous_cell = -1
    resume(net, u)
    recent = ue.last_data_ms + net.config.inactivity_timer_ms > net.run.now_ms
    served = _camp(net, ue)
    if served and net.run.now_ms > 0 and ue.move_ms != NEVER and net.cell[ue.cell].simulated:
        _come_from_outside(net, ue)
    enter(net, u, (CONNECTED if recent else IDLE) if served else NO_SERVICE)


@kernel
def begin(net: Net, u: int) -> None:
    """Sets a UE up at time zero."""
    ue = net.ue[u]
    ue.key = scramble(ue.key ^ net.run.key, PLACE, 0)
    drop(net, ue)
    ue.last_data_ms = -NEVER
    if ue.move_ms != NEVER:
        arm_ue(net, u, MEASURE, ue.move_ms)
    if not _far_from_focus(net, ue):
        switch_on(net, u)


@inline
def _far_from_focus(net: Net, ue: Record) -> bool:
    return net.config.focused and net.focus_distance_m[ue.place] > (
        2 * BORDER_M if ue.move_ms != NEVER else 0
    )


@inline
def wake_if_near(net: Net, u: int) -> None:
    """A parked UE's session begins. If it is near the focus, it may walk in with it."""
    if net.focus_distance_m[net.ue[u].place] < net.config.near_focus_m:
        switch_on(net, u)
    else:
        arm_ue(net, u, ARRIVAL, NEVER)


@inline
def recall(net: Net, u: int) -> None:
    """The border of the focus has moved, so a parked UE must look again at where it is."""
    ue = net.ue[u]
    if ue.phase == PARKED:
        if ue.move_ms != NEVER:
            period_ms = net.group[ue.group].move_period_ms
            ue.move_ms -= (ue.move_ms - net.run.now_ms) // period_ms * period_ms
        arm_ue(net, u, MEASURE, net.run.now_ms)


@kernel
def _measure_idle(net: Net, u: int) -> int:
    """Returns when the UE must look again, if it stays where it is."""
    ue, now_ms = net.ue[u], net.run.now_ms
    if ue.top_carrier_until_ms <= now_ms:
        drop_dedicated_priority(net, ue)
    target = better_cell(net, ue)
    if ue.serving_dbm <= net.config.min_rsrp_dbm:
        enter(net, u, IDLE if _camp(net, ue) else NO_SERVICE)
        return NEVER
    aim(ue.idle, target)
    step(ue.idle, np.float64(target >= 0), 0.0, net.config.reselection_time_ms, now_ms)
    if not ue.idle.on:
        return min(ue.idle.due_ms, ue.top_carrier_until_ms)
    if ue.cause == BY_COVERAGE:  # Or it would go straight back to the carrier that it was sent to.
        drop_dedicated_priority(net, ue)
    reselect(net, u, target)
    return NEVER


@kernel
def on_measure_timer(net: Net, u: int) -> None:
    ue, now_ms = net.ue[u], net.run.now_ms
    if ue.move_ms <= now_ms:
        carrier = net.cell[ue.cell].carrier
        before = reception_of(net, ue, carrier)
        move(net, ue)
        if ue.phase != PARKED:  # The map is larger than the caches, and this is the longest wait of a move.
            prefetch(net.reception[next_place(net, ue) * net.config.carriers + carrier])
        if ue.phase == CONNECTED:
            carry_filter(net, ue, before)
        relink(net, ue, True)

    if _far_from_focus(net, ue):
        if ue.phase != PARKED and not net.cell[ue.cell].simulated and can_pause(ue):
            pause(net, u)
            enter(net, u, PARKED)
        if ue.phase == PARKED:
            # It cannot cover the distance sooner, so the moves before that need no look.
            group = net.group[ue.group]
            if ue.move_ms != NEVER:
                moves = int(net.focus_distance_m[ue.place] / (group.speed_m_per_ms * group.move_period_ms))
                ue.move_ms += max(moves - 1, 0) * group.move_period_ms
                near = net.focus_distance_m[ue.place] < net.config.near_focus_m
                if near and ue.traffic == FTP and due_ms(net, u, ARRIVAL) == NEVER:
                    await_session(net, u)
            arm_ue(net, u, MEASURE, ue.move_ms)
            return

    phase, c, wake_ms = ue.phase, ue.cell, NEVER
    if phase == CONNECTED:
        wake_ms = measure_connected(net, u)
        if ue.secondaries and ue.phase == CONNECTED:
            wake_ms = min(wake_ms, review_secondaries(net, ue, np.bool_(False)))
    elif phase == IDLE:
        wake_ms = _measure_idle(net, u)
    elif phase == PARKED:
        switch_on(net, u)
    elif phase == NO_SERVICE and _camp(net, ue):
        enter(net, u, IDLE)
    if ue.phase != phase or ue.cell != c:
        wake_ms = next_sample_ms(net) if ue.phase == IDLE or ue.phase == CONNECTED else NEVER
    arm_ue(net, u, MEASURE, min(wake_ms, ue.move_ms))
