"""A cell's own affairs: new settings, its recent load, and its totals."""

import math

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.delivery import credit
from celltwin.twin.kernels.flow import count_air_time, part_of, unsettled_bits
from celltwin.twin.kernels.flow_link import take_rhythm
from celltwin.twin.kernels.listing import leave_room_for_visitors, relink, shift_gauge
from celltwin.twin.kernels.measurement import reorder_filter
from celltwin.twin.kernels.power import rate_unit, used_parts
from celltwin.twin.kernels.radio import BUSY_BITS, is_sending, mean_activity, takes_ues
from celltwin.twin.kernels.rrc import fail, measure_soon
from celltwin.twin.kernels.secondary import release_secondaries
from celltwin.twin.kernels.state import (
    AGGREGATED_BITS,
    ALL_UES,
    ASLEEP_MS,
    AWAKE,
    CELL_OFF,
    CONNECTED,
    ENERGY_UJ,
    EXECUTING,
    FLOW,
    GAUGES,
    LINK_FAILURES,
    LOAD_KNOTS,
    ON_MS,
    PARKED,
    REVIEW_MS,
    SECONDARY_BITS,
    SILENT_DB,
    TOTALS,
    UNCHANGED,
    USED_PARTS,
    WHOLE_BAND,
    Net,
    Record,
)

_LEAST_DEPTH = 0.05


@inline
def awake_dbm(net: Net, cell: Record) -> float:
    """On one resource element."""
    return cell.tx_power_dbm - 10 * math.log10(12 * net.grid[cell.grid].prbs)


@kernel
def set_levels(net: Net, cell: Record) -> None:
    element_dbm = awake_dbm(net, cell)
    cell.level_dbm = element_dbm if is_sending(cell) else SILENT_DB
    cell.level_mw = 10 ** (element_dbm / 10) * is_sending(cell)
    cell.rank_dbm = cell.level_dbm + cell.cell_offset_db if takes_ues(cell) else SILENT_DB


@inline
def _apply(net: Net, c: int) -> None:
    cell, now_ms = net.cell[c], net.run.now_ms
    set_levels(net, cell)
    sending = np.int64(is_sending(cell))
    shift_gauge(cell, ON_MS, sending - cell.gauge[ON_MS], now_ms)
    cell.total[ASLEEP_MS] -= (cell.on - sending - cell.asleep) * now_ms
    cell.asleep = cell.on - sending
    rate_unit(net, c)


@inline
def _average_over_cells_on(net: Net) -> None:
    """Far interference follows its carrier's mean load, in which a cell that is off has no part."""
    for number in range(net.config.carriers):
        cells, asleep, load = 0, 0, 0.0
        for c in range(net.config.cells):
            cell = net.cell[c]
            if cell.carrier == number:
                cells, asleep = cells + cell.on, asleep + cell.asleep
                load += mean_activity(cell)
        carrier = net.carrier[number]
        carrier.cell_share = 1 / max(cells, 1)
        carrier.load, carrier.asleep_share = load * carrier.cell_share, asleep * carrier.cell_share


@kernel
def apply_settings(net: Net) -> None:
    """Acts on the settings of every cell that is marked as changed."""
    reach, now_ms, net.run.sleepers = UNCHANGED, net.run.now_ms, False
    for carrier in range(net.config.carriers):
        net.carrier[carrier].top_priority = 0
    for c in range(net.config.cells):
        cell = net.cell[c]
        carrier = net.carrier[cell.carrier]
        carrier.top_priority = max(carrier.top_priority, cell.reselection_priority)
        reach = max(reach, np.int64(cell.changed))
        net.run.sleepers |= cell.sleep != 0 or cell.dormancy != AWAKE
        if cell.changed:
            _apply(net, c)
    if reach == ALL_UES:
        _average_over_cells_on(net)
    for u in range(net.config.ues):
        ue = net.ue[u]
        if ue.phase == PARKED or not (reach == ALL_UES or net.cell[ue.cell].changed):
            continue
        measure_soon(net, u)
        if ue.secondaries:
            release_secondaries(net, ue, np.bool_(True))
        if CONNECTED <= ue.phase < EXECUTING and not net.cell[ue.cell].on:
            cell = net.cell[ue.cell]
            cell.off_ms, cell.off_failures = now_ms, 1 + cell.off_failures * (cell.off_ms == now_ms)
            fail(net, u, CELL_OFF)
        elif reach == ALL_UES:
            if ue.phase == CONNECTED:
                reorder_filter(net, ue)
            relink(net, ue, False)
    for c in range(net.config.cells):
        net.cell[c].changed = UNCHANGED


@inline
def _between(knots: Record, knot: int, beyond: float) -> float:
    return knots[knot] + beyond * (knots[knot + 1] - knots[knot])


@inline
def _follow_demand(net: Net, c: int, demand_step: int) -> None:
    cell, background, position = net.cell[c], net.background[c], 0.0
    for index in range(background.first_source, background.first_source + background.sources):
        source = net.source[index]
        position += source.knots_per_mbps * net.demand[source.stream * net.config.demand_steps + demand_step]
    knot = int(min(position, LOAD_KNOTS - 2))
    load = min(_between(background.load, knot, position - knot), 1.0) * is_sending(cell)
    before, within = mean_activity(cell), min(position - knot, 1.0)
    # It sends on `depth` of its band, for as much of the time as gives its load.
    cell.activity = max(_between(background.depth, knot, within), load, _LEAST_DEPTH)
    cell.depth = cell.activity
    cell.busy_below = int(load / cell.activity * 2**BUSY_BITS + 0.5)
    cell.flicker = _between(background.flicker, knot, within)
    carrier = net.carrier[cell.carrier]
    carrier.load += (mean_activity(cell) - before) * carrier.cell_share
    leave_room_for_visitors(net, c)


@kernel
def follow_demand(net: Net) -> None:
    """Sets the load of the cells outside the focus."""
    demand_step = int(net.run.now_ms / net.config.demand_step_ms) % net.config.demand_steps
    if demand_step != net.run.background_step:
        net.run.background_step = demand_step
        for c in range(net.config.cells):
            if not net.cell[c].simulated:
                _follow_demand(net, c, demand_step)


@kernel
def review_loads(net: Net) -> None:
    config = net.config
    for c in range(config.cells):
        cell = net.cell[c]
        if cell.simulated:
            parts = used_parts(net, cell)
            used = (parts - cell.load_mark) / (WHOLE_BAND * REVIEW_MS)
            load = 1 - cell.data_share * (1 - used)
            take_rhythm(net, cell, used)
            cell.recent_load, cell.load_mark = (cell.recent_load + load) / 2, parts
    for c in range(config.cells if config.shared_symbols else 0):
        if net.power[c].sibling < c:  # The last of its unit
            rate_unit(net, c)
    follow_demand(net)


@inline
def read_totals(net: Net, c: int, total: Record) -> None:
    """The cell's totals up to now, with what has flowed but is not yet settled. It changes nothing."""
    cell, now_ms = net.cell[c], net.run.now_ms
    for index in range(TOTALS):
        total[index] = cell.total[index]
    for index in range(GAUGES):
        total[index] += cell.gauge[index] * now_ms
    total[ASLEEP_MS] += cell.asleep * now_ms
    if net.run.fidelity == FLOW:
        count_air_time(net, cell, total, now_ms - cell.settled_ms)
        at = np.int64(cell.head)
        while at >= 0:
            link = net.link[at]
            ue = net.ue[link.ue]
            bits = unsettled_bits(net, ue)
            own_bits = part_of(net, ue, bits, at) if ue.aggregated else bits
            if link.secondary:
                total[SECONDARY_BITS] += own_bits
            else:
                credit(total, ue, bits)
                total[AGGREGATED_BITS] += bits - own_bits
            at = np.int64(link.next)
    if cell.off_ms == now_ms:  # An outage's failures belong to the period that begins with it.
        total[LINK_FAILURES] -= cell.off_failures
    total[ENERGY_UJ] += int(cell.energy_per_part_uj * total[USED_PARTS])
    # Signalling takes its share of the band whenever the cell is on.
    signalling = (1 - np.float64(cell.data_share)) * (WHOLE_BAND * total[ON_MS] - total[USED_PARTS])
    total[USED_PARTS] += int(signalling)
