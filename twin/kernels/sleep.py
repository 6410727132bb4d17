"""Cells that are told to sleep: whether they may, where their UEs go, and when they wake.

A sleeper stays on the radio map with no power, so a UE can tell that it would be covered by it.
"""

import numpy as np

from celltwin.twin.kernels.cells import apply_settings, awake_dbm, follow_demand, review_loads, set_levels
from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.radio import loaded_sinr, reception_of, rsrp_dbm
from celltwin.twin.kernels.reselection import priority_of, supports
from celltwin.twin.kernels.rrc import reselect, start_handover
from celltwin.twin.kernels.state import (
    ALL_UES,
    ASLEEP,
    AWAKE,
    CELL_SLEEP,
    CONNECTED,
    DRAINING,
    EXECUTING,
    HEARD,
    IDLE,
    LEAVING,
    NEVER,
    NO_SERVICE,
    PREPARING,
    RECOVERING,
    REVIEW_MS,
    SILENT_DB,
    WAKING,
    Net,
    Record,
)
from celltwin.twin.kernels.timers import REVIEW, arm

_NEEDED_MS = 60_000
"""For how long a cell that woke for a UE's sake stays awake at least."""


@kernel
def _refuge(net: Net, ue: Record, least_sinr: float) -> int:
    """Of the cells that can hold the UE's link, the one that it would camp on. -1 if there is none."""
    config, choice, choice_priority, choice_dbm = net.config, -1, -1, np.float64(SILENT_DB)
    for carrier in range(config.carriers):
        reception = reception_of(net, ue, carrier)
        for k in range(HEARD if supports(net, ue, carrier) else 0):
            c = np.int64(reception.cell[k])
            cell = net.cell[c]
            level_dbm, ranked_dbm = (
                reception.gain_db[k] + cell.level_dbm,
                reception.gain_db[k] + cell.rank_dbm,
            )
            if level_dbm <= config.min_rsrp_dbm:
                continue
            strong = level_dbm > config.higher_priority_dbm
            priority = priority_of(ue, carrier, cell.reselection_priority) if strong else -1
            better = priority > choice_priority or (priority == choice_priority and ranked_dbm > choice_dbm)
            if better and loaded_sinr(net, ue, c) > least_sinr:
                choice, choice_priority, choice_dbm = c, priority, np.float64(ranked_dbm)
    return choice


@inline
def _must_move(net: Net, ue: Record) -> bool:
    return IDLE <= ue.phase <= PREPARING and net.cell[ue.cell].dormancy == LEAVING


@inline
def _try(net: Net, cell: Record, dormancy: int) -> None:
    """UEs learn nothing of this."""
    cell.dormancy = dormancy
    set_levels(net, cell)


@inline
def _become(cell: Record, dormancy: int, until_ms: int) -> None:
    cell.dormancy, cell.dormancy_due_ms, cell.changed = dormancy, until_ms, ALL_UES


@inline
def _keep_those_needed(net: Net) -> None:
    """All that are leaving count as silent, so none relies on another. One that stays may shelter others."""
    config, settled = net.config, False
    while not settled:  # It may also drown a refuge that was found before.
        settled = True
        for u in range(config.ues):
            ue = net.ue[u]
            if ue.phase == EXECUTING and net.cell[ue.target].dormancy == LEAVING:
                cell = net.cell[ue.target]
                cell.dormancy_due_ms = net.run.now_ms + config.handover_interruption_ms + 1
            elif _must_move(net, ue) and _refuge(net, ue, np.float64(config.q_in)) < 0:
                cell = net.cell[ue.cell]
            else:
                continue
            _try(net, cell, AWAKE)
            settled = False


@inline
def _drain(net: Net) -> None:
    config = net.config
    for u in range(config.ues):
        ue = net.ue[u]
        if _must_move(net, ue) and ue.phase != RECOVERING:
            target, cell = _refuge(net, ue, np.float64(config.q_in)), net.cell[ue.cell]
            serving_dbm = rsrp_dbm(net, ue, np.int64(ue.cell)) - cell.level_dbm + awake_dbm(net, cell)
            if ue.phase >= CONNECTED:
                start_handover(net, u, target, CELL_SLEEP, serving_dbm, rsrp_dbm(net, ue, target))
                # It is silent by the time that they arrive, or it would drown a target on its own carrier.
                cell.dormancy_due_ms = net.run.now_ms + config.handover_preparation_ms + 1
            else:
                ue.cause, ue.serving_dbm, ue.target_dbm = CELL_SLEEP, serving_dbm, rsrp_dbm(net, ue, target)
                reselect(net, u, target)
    for c in range(config.cells):
        cell = net.cell[c]
        if cell.dormancy == LEAVING:
            _become(cell, DRAINING if cell.dormancy_due_ms > net.run.now_ms else ASLEEP, cell.dormancy_due_ms)


@inline
def _let_sleep(net: Net) -> None:
    leaving = False
    for c in range(net.config.cells):
        cell = net.cell[c]
        if cell.sleep and cell.dormancy == AWAKE and cell.dormancy_due_ms <= net.run.now_ms:
            _try(net, cell, LEAVING)
            leaving = True
    if leaving:
        _keep_those_needed(net)
        _drain(net)


@inline
def _best_sleeper(net: Net, ue: Record) -> int:
    """The strongest that could hold the UE's link if it were awake, or -1."""
    choice, choice_dbm = -1, np.float64(net.config.min_rsrp_dbm)
    for carrier in range(net.config.carriers):
        reception = reception_of(net, ue, carrier)
        for k in range(HEARD if supports(net, ue, carrier) else 0):
            c = np.int64(reception.cell[k])
            cell, dormancy = net.cell[c], net.cell[c].dormancy
            if cell.on and dormancy >= ASLEEP and reception.gain_db[k] + awake_dbm(net, cell) > choice_dbm:
                _try(net, cell, AWAKE)
                if loaded_sinr(net, ue, c) > net.config.q_in:
                    choice, choice_dbm = c, np.float64(rsrp_dbm(net, ue, c))
                _try(net, cell, dormancy)
    return choice


@inline
def _wake_for_the_uncovered(net: Net) -> None:
    for u in range(net.config.ues):
        ue = net.ue[u]
        failing = ue.phase == RECOVERING or (ue.phase == CONNECTED and ue.t310_due_ms != NEVER)
        if (failing or ue.phase == NO_SERVICE) and _refuge(net, ue, np.float64(net.config.q_out)) < 0:
            c = _best_sleeper(net, ue)
            if c >= 0 and net.cell[c].dormancy == ASLEEP:
                _become(net.cell[c], WAKING, net.run.now_ms + net.config.wake_up_ms)


@inline
def _finish_draining(net: Net) -> None:
    """A cell stays awake if a UE is still on it, because its target has failed."""
    for u in range(net.config.ues):
        ue = net.ue[u]
        cell = net.cell[ue.cell]
        if cell.dormancy == DRAINING and IDLE <= ue.phase <= PREPARING and ue.phase != RECOVERING:
            _become(cell, AWAKE, net.run.now_ms + net.config.handover_interruption_ms + 1)
    for c in range(net.config.cells):
        if net.cell[c].dormancy == DRAINING:
            _become(net.cell[c], ASLEEP, 0)


@kernel
def step_sleep(net: Net, reviewing: bool) -> None:
    """Moves each cell on, and sets the timer for when one next can."""
    now_ms, drained, draining, asleep = net.run.now_ms, False, False, False
    for c in range(net.config.cells):
        cell = net.cell[c]
        due = cell.dormancy_due_ms <= now_ms
        if cell.dormancy == WAKING and due:
            _become(cell, AWAKE, now_ms + max(int(_NEEDED_MS / net.config.speedup), REVIEW_MS) * cell.sleep)
        drained |= cell.dormancy == DRAINING and due
        draining |= cell.dormancy == DRAINING
        asleep |= cell.dormancy == ASLEEP
    if drained:
        _finish_draining(net)
    if not draining:  # One round at a time, or a UE's target could leave while it is on its way.
        _let_sleep(net)
    if asleep and reviewing:
        _wake_for_the_uncovered(net)
    changed, next_ms = False, now_ms + 1 if drained else (now_ms // REVIEW_MS + 1) * REVIEW_MS
    for c in range(net.config.cells):
        cell = net.cell[c]
        if cell.dormancy == ASLEEP and not cell.sleep:
            _become(cell, WAKING, now_ms + net.config.wake_up_ms)
        if cell.dormancy == WAKING or cell.dormancy_due_ms > now_ms:
            next_ms = min(next_ms, max(cell.dormancy_due_ms, now_ms + 1))
        changed |= cell.changed != 0
    arm(net, np.int64(REVIEW), next_ms)
    if changed:
        apply_settings(net)
        net.run.background_step = -1
        follow_demand(net)


@kernel
def on_review_timer(net: Net) -> None:
    """Sleep shares this timer with the review of loads."""
    reviewing = net.run.now_ms % REVIEW_MS == 0
    if reviewing:
        review_loads(net)
    if net.run.sleepers:
        step_sleep(net, reviewing)
    else:
        arm(net, np.int64(REVIEW), (net.run.now_ms // REVIEW_MS + 1) * REVIEW_MS)
