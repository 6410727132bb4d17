"""What a cell draws: a steady part, and one that follows its use of resource blocks."""

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.listing import shift_gauge
from celltwin.twin.kernels.radio import is_sending
from celltwin.twin.kernels.state import ENERGY_UJ, FLOW, USED_PARTS, WAKING, WHOLE_BAND, Net, Record


@kernel
def used_parts(net: Net, cell: Record) -> int:
    unsettled_ms = net.run.now_ms - cell.settled_ms if net.run.fidelity == FLOW else 0
    return cell.total[USED_PARTS] + int(np.float64(cell.activity) * WHOLE_BAND) * unsettled_ms


@inline
def _draw(net: Net, c: int, fixed_w: float, data_symbols_w: float) -> None:
    """`data_symbols_w` is what amplifiers add if the cell sends in every symbol."""
    cell, power = net.cell[c], net.power[c]
    full_load_w = power.slope * 10 ** (cell.tx_power_dbm / 10 - 3) * net.air[cell.air].downlink_share
    data_power = (1 - power.idle_share) * cell.data_share
    steady_w = fixed_w
    if is_sending(cell):
        steady_w += full_load_w * (1 - data_power) + data_symbols_w * (1 - cell.data_share)
    shift_gauge(cell, ENERGY_UJ, int(1000 * steady_w) - cell.gauge[ENERGY_UJ], net.run.now_ms)
    per_part_uj = (1000 * full_load_w * data_power + 1000 * data_symbols_w * cell.data_share) / WHOLE_BAND
    parts = used_parts(net, cell)
    cell.total[ENERGY_UJ] += int(cell.energy_per_part_uj * parts) - int(per_part_uj * parts)
    cell.energy_per_part_uj = per_part_uj


@kernel
def rate_unit(net: Net, first: int) -> None:
    """Sets the draw of this cell and of those that share its radio unit, whose fixed part they split."""
    cells, sending, waking, signal_share, loads, all_empty = 0, False, False, 0.0, 0.0, 1.0
    c = first
    while c != first or not cells:
        cell = net.cell[c]
        waking |= cell.on != 0 and cell.dormancy == WAKING
        if is_sending(cell):
            sending, signal_share = True, max(signal_share, net.power[c].signal_share)
            loads, all_empty = loads + cell.recent_load, all_empty * (1 - cell.recent_load)
        c, cells = net.power[c].sibling, cells + 1
    # Carriers send independently, and a symbol in which two of them do costs the amplifiers once.
    once = (1 - all_empty) / loads if cells > 1 and loads > 1e-6 else 1.0
    for _ in range(cells):
        power = net.power[c]
        fixed_w = power.waking_w if waking else power.sleep_w
        if sending:
            fixed_w = power.awake_w + power.amplifier_w * signal_share / cells
        _draw(net, c, fixed_w, power.amplifier_w * (1 - signal_share) * once)
        c = power.sibling
