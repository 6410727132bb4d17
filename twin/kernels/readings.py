"""What Python reads from a network. Nothing here changes one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from celltwin.twin.kernels.cells import read_totals
from celltwin.twin.kernels.compiler import entry
from celltwin.twin.kernels.delivery import endless_part
from celltwin.twin.kernels.flow import unsettled_bits
from celltwin.twin.kernels.measurement import filter_kept
from celltwin.twin.kernels.memory import open_net
from celltwin.twin.kernels.mobility import position_now_m
from celltwin.twin.kernels.radio import busy_draw, is_busy, loaded_sinr, reception_of, rsrp_dbm
from celltwin.twin.kernels.state import CONNECTED, COVERED, FLOW, FULL_BUFFER, HEARD, SILENT_DB, UNCOVERED

UE_READING = np.dtype(
    [(name, "i8") for name in ("offered_bits", "delivered_bits", "dropped_bits", "queued_bits", "own_bits")]
    + [(name, "i8") for name in ("waited_ms", "covered_ms", "uncovered_ms", "stranded_bits")]
    + [(name, "f8") for name in ("seen_bits", "x_m", "y_m", "rsrp_dbm", "sinr_db")]
)
HEARD_CELL = np.dtype([("cell", "i8"), ("rsrp_dbm", "f8"), ("rsrq_db", "f8")])


@entry
def cell_totals(address: int, cells: NDArray[np.int64], totals: NDArray[np.int64]) -> None:
    net = open_net(address)
    for row in range(len(cells)):
        read_totals(net, cells[row], totals[row])


@entry
def ue_readings(address: int, ues: NDArray[np.int64], copies: NDArray[Any], readings: NDArray[Any]) -> None:
    """`copies` are of the UEs' records. Following a parked UE's path up to now alters only those."""
    net = open_net(address)
    for row in range(len(ues)):
        ue, reading, now_ms = copies[row], readings[row], net.run.now_ms
        cell, flowed_bits = net.cell[ue.cell], 0
        if ue.listed and net.run.fidelity == FLOW:
            flowed_bits = unsettled_bits(net, ue)
        reading.offered_bits = ue.offered_bits + endless_part(ue, flowed_bits)
        reading.delivered_bits, reading.dropped_bits = ue.delivered_bits + flowed_bits, ue.dropped_bits
        reading.own_bits = max(ue.own_bits - flowed_bits, 0)
        endless = ue.traffic >= FULL_BUFFER
        reading.queued_bits = reading.own_bits if endless else ue.queued_bits + ue.backlog_bits - flowed_bits
        reading.seen_bits = ue.seen_bits + flowed_bits * np.float64(cell.seen_factor)
        reading.waited_ms = ue.waited_ms + ue.booked_seen * now_ms
        ue.service_ms[ue.booked_service] += now_ms
        reading.covered_ms, reading.uncovered_ms = ue.service_ms[COVERED], ue.service_ms[UNCOVERED]
        reading.stranded_bits = reading.queued_bits * (ue.booked_service == UNCOVERED)
        reading.x_m, reading.y_m = position_now_m(net, ue)
        reading.rsrp_dbm = rsrp_dbm(net, ue, np.int64(ue.cell))
        reading.sinr_db = 10 * math.log10(max(loaded_sinr(net, ue, np.int64(ue.cell)), 1e-30))


@entry
def heard_cells(address: int, ues: NDArray[np.int64], heard: NDArray[Any]) -> None:
    """Fills heard[ue, carrier, k] with the filtered RSRP and the RSRQ (TS 36.214, 5.1.3), or cell -1."""
    net = open_net(address)
    draw = busy_draw(net)
    for row in range(len(ues)):
        ue = net.ue[ues[row]]
        for carrier in range(net.config.carriers):
            reception, air = reception_of(net, ue, np.int64(carrier)), net.air[net.carrier[carrier].air]
            # RSSI is taken in the symbols that hold reference signals, which an idle cell sends too.
            idle = air.reference_share
            awake, load = 1 - net.carrier[carrier].asleep_share, net.carrier[carrier].load
            element_mw = air.noise_mw + reception.rest_mw * (idle * awake + (1 - idle) * load)
            for k in range(HEARD):
                cell = net.cell[reception.cell[k]]
                element_mw += (
                    reception.gain[k]
                    * cell.level_mw
                    * (idle + (1 - idle) * cell.activity * is_busy(cell, draw))
                )
            filtered = ue.phase == CONNECTED and carrier == net.cell[ue.cell].carrier
            for k in range(HEARD):
                one, level_dbm = (
                    heard[row, carrier, k],
                    reception.gain_db[k] + net.cell[reception.cell[k]].level_dbm,
                )
                audible = (
                    level_dbm > SILENT_DB
                    and reception.gain_db[k] > SILENT_DB
                    and net.group[ue.group].measured >> carrier & 1 == 1
                )
                one.cell = np.int64(reception.cell[k]) if audible else -1
                one.rsrp_dbm = level_dbm + ue.lag_db[k] * filter_kept(net, ue) * filtered
                one.rsrq_db = level_dbm - 10 * math.log10(12 * element_mw)
