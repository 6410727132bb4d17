"""A UE's RRC procedures: set-up, release, handover, link failure and re-establishment."""

import numpy as np

from celltwin.twin.kernels.accounting import reconcile
from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.journal import note
from celltwin.twin.kernels.radio import loaded_sinr, takes_ues
from celltwin.twin.kernels.reselection import balance_on_release, drop_dedicated_priority, strongest_suitable
from celltwin.twin.kernels.secondary import release_secondaries, review_secondaries
from celltwin.twin.kernels.state import (
    CONNECTED,
    CONNECTIONS,
    EXECUTING,
    HANDOVER,
    HANDOVERS,
    HANDOVERS_IN,
    HEARD,
    IDLE,
    LINK_FAILURE,
    LINK_FAILURES,
    NEVER,
    NO_SERVICE,
    PING_PONGS,
    PREPARING,
    RECOVERING,
    RESELECTION,
    RESELECTIONS,
    SAMPLE_MS,
    SETTING_UP,
    WEAK_TARGET,
    Net,
)
from celltwin.twin.kernels.timers import MEASURE, PROCEDURE, arm_ue, due_ms
from celltwin.twin.kernels.triggers import clear


@inline
def next_sample_ms(net: Net) -> int:
    return (net.run.now_ms // SAMPLE_MS + 1) * SAMPLE_MS


@kernel
def measure_soon(net: Net, u: int) -> None:
    """Has the UE look again at its next sample."""
    if next_sample_ms(net) < due_ms(net, u, MEASURE):
        arm_ue(net, u, MEASURE, next_sample_ms(net))


@kernel
def _enter(net: Net, u: int, phase: int) -> None:
    config, ue, now_ms = net.config, net.ue[u], net.run.now_ms
    ue.phase = SETTING_UP if phase == IDLE and ue.backlog_bits else phase
    if ue.phase == SETTING_UP:
        until_ms = now_ms + config.setup_delay_ms
    elif phase == CONNECTED:
        until_ms = max(ue.last_data_ms + config.inactivity_timer_ms, now_ms)
    elif phase == PREPARING:
        until_ms = now_ms + config.handover_preparation_ms
    elif phase == EXECUTING:
        until_ms = now_ms + config.handover_interruption_ms
    elif phase == RECOVERING:
        until_ms = now_ms + config.reestablishment_ms
    else:
        until_ms = NEVER
    arm_ue(net, u, PROCEDURE, until_ms)
    clear(ue.idle)
    if phase == CONNECTED:
        clear(ue.a2)
        clear(ue.a3)
        clear(ue.a5)
        ue.t310_due_ms = NEVER
        for k in range(HEARD):
            ue.lag_db[k] = 0
        drop_dedicated_priority(net, ue)
        if ue.secondaries:
            review_secondaries(net, ue, np.bool_(True))
    elif ue.secondaries and phase != PREPARING:
        release_secondaries(net, ue, np.bool_(False))
    if ue.phase == CONNECTED or ue.phase <= IDLE:
        measure_soon(net, u)
    reconcile(net, u)


@inline
def enter(net: Net, u: int, phase: int) -> None:
    """Starts a phase and its timer. An idle UE with data waiting goes straight on to set-up."""
    _enter(net, u, np.int64(phase))


@inline
def on_buffer_change(net: Net, u: int) -> None:
    ue = net.ue[u]
    if ue.phase == IDLE and ue.backlog_bits:
        enter(net, u, SETTING_UP)
    else:
        reconcile(net, u)


@inline
def start_handover(net: Net, u: int, target: int, cause: int, serving_dbm: float, target_dbm: float) -> None:
    ue = net.ue[u]
    ue.target, ue.cause, ue.serving_dbm, ue.target_dbm = target, cause, serving_dbm, target_dbm
    enter(net, u, PREPARING)


@inline
def reselect(net: Net, u: int, target: int) -> None:
    """The cause and both RSRPs are on the UE already."""
    ue = net.ue[u]
    ue.target = target
    net.cell[ue.cell].total[RESELECTIONS] += 1
    note(net, u, RESELECTION, ue.cause)
    ue.cell = target
    enter(net, u, IDLE)


@inline
def fail(net: Net, u: int, cause: int) -> None:
    net.cell[net.ue[u].cell].total[LINK_FAILURES] += 1
    note(net, u, LINK_FAILURE, cause)
    enter(net, u, RECOVERING)


@inline
def _complete_handover(net: Net, u: int) -> None:
    ue, now_ms = net.ue[u], net.run.now_ms
    source = net.cell[ue.cell]
    source.total[HANDOVERS] += 1
    source.total[PING_PONGS] += (
        ue.target == ue.previous_cell and now_ms - ue.entered_ms < net.config.ping_pong_window_ms
    )
    net.cell[ue.target].total[HANDOVERS_IN] += 1
    note(net, u, HANDOVER, ue.cause)
    ue.previous_cell, ue.cell, ue.entered_ms = ue.cell, ue.target, now_ms
    enter(net, u, CONNECTED)


@kernel
def on_procedure_timer(net: Net, u: int) -> None:
    ue, now_ms, inactivity_ms = net.ue[u], net.run.now_ms, net.config.inactivity_timer_ms
    if ue.phase == CONNECTED:
        # The inactivity timer is not moved with each download. It is checked when it runs out.
        until_ms = (now_ms if ue.backlog_bits else ue.last_data_ms) + inactivity_ms
        if until_ms > now_ms:
            arm_ue(net, u, PROCEDURE, until_ms)
        else:
            balance_on_release(net, ue)
            enter(net, u, IDLE)
    elif ue.phase == PREPARING:
        enter(net, u, EXECUTING if takes_ues(net.cell[ue.target]) else CONNECTED)
    elif ue.phase == EXECUTING:
        if loaded_sinr(net, ue, np.int64(ue.target)) > net.config.q_out:
            _complete_handover(net, u)
        else:
            fail(net, u, WEAK_TARGET)
    else:
        c = strongest_suitable(net, ue) if ue.phase == RECOVERING or not net.cell[ue.cell].on else ue.cell
        if c < 0:
            enter(net, u, NO_SERVICE)
            return
        net.cell[c].total[CONNECTIONS] += ue.phase == SETTING_UP
        ue.cell, ue.previous_cell = c, -1
        enter(net, u, CONNECTED)
