"""What a UE hears at its place on the radio map."""

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.draws import BUSY, scramble
from celltwin.twin.kernels.memory import gather
from celltwin.twin.kernels.simd import Lanes, first, largest, load, mask_of, store, total, where
from celltwin.twin.kernels.state import AWAKE, DRAINING, HEARD, Net, Record

BUSY_BITS = 16
_ONE = np.float32(1)


@inline
def is_sending(cell: Record) -> bool:
    return cell.on != 0 and cell.dormancy <= DRAINING


@inline
def takes_ues(cell: Record) -> bool:
    return cell.on != 0 and cell.dormancy == AWAKE


@inline
def far_mw(net: Net, reception: Record, carrier: int) -> float:
    """From the cells that are not among those heard, at full load."""
    return reception.rest_mw * (_ONE - net.carrier[carrier].asleep_share)


@inline
def reception_of(net: Net, ue: Record, carrier: int) -> Record:
    return net.reception[ue.place * net.config.carriers + carrier]


@inline
def first_slot(flags: Lanes) -> np.uint32:
    """The first of the heard cells of which this is true, or else the weakest."""
    return np.uint32(first(mask_of(flags) | 1 << HEARD - 1))


@inline
def slot_of(reception: Record, c: int) -> np.uint32:
    """Where a cell stands among those heard. One that is not among them counts as the weakest."""
    return first_slot(load(reception.cell) == c)


@inline
def but_for(slot: np.uint32, lanes: Lanes, instead: float) -> Lanes:
    return where(1 << slot, instead, lanes)


@inline
def ranks_dbm(net: Net, reception: Record) -> Lanes:
    """Each heard cell's RSRP plus its cell offset."""
    return load(reception.gain_db) + gather(net.cell, reception.cell, "rank_dbm")


@inline
def best_of(reception: Record, levels_dbm: Lanes) -> tuple[int, float]:
    best_dbm = largest(levels_dbm)
    return np.int64(reception.cell[first_slot(levels_dbm == best_dbm)]), best_dbm


@inline
def _others_mw(net: Net, reception: Record, own: np.uint32) -> Lanes:
    return but_for(own, load(reception.gain) * gather(net.cell, reception.cell, "level_mw"), 0.0)


@inline
def rsrp_dbm(net: Net, ue: Record, c: int) -> float:
    reception = reception_of(net, ue, net.cell[c].carrier)
    return reception.gain_db[slot_of(reception, c)] + net.cell[c].level_dbm


@kernel
def best_cell(net: Net, ue: Record, carrier: int) -> tuple[int, float]:
    """The carrier's best cell by RSRP plus cell offset, and that sum."""
    reception = reception_of(net, ue, carrier)
    return best_of(reception, ranks_dbm(net, reception))


@kernel
def loaded_sinr(net: Net, ue: Record, c: int) -> float:
    """With every other cell at full load, as link monitoring assumes (TR 36.839)."""
    reception = reception_of(net, ue, net.cell[c].carrier)
    own = slot_of(reception, c)
    others_mw = far_mw(net, reception, net.cell[c].carrier) + net.air[net.cell[c].air].noise_mw
    others_mw += total(_others_mw(net, reception, own))
    return reception.gain[own] * net.cell[c].level_mw / others_mw


@inline
def hour_at(net: Net, time_ms: int) -> np.uint64:
    return np.uint64(net.config.day_ms + time_ms * net.config.speedup) // np.uint64(3_600_000) % np.uint64(24)


@kernel
def describe_link(net: Net, ue: Record, c: int, link: Record) -> None:
    """Splits noise and interference, relative to the cell's signal, by what makes each part vary."""
    cell = net.cell[c]
    air = net.air[cell.air]
    idle = air.idle_interference
    reception = reception_of(net, ue, cell.carrier)
    own = slot_of(reception, c)
    group = net.group[ue.group]
    quality = (
        cell.quality * group.quality[hour_at(net, net.run.now_ms) if group.quality_by_hour else np.uint64(0)]
    )
    per_signal = _ONE / max(reception.gain[own] * cell.level_mw * quality, np.float32(1e-25))
    heard_mw, overlap = _others_mw(net, reception, own), gather(net.cell, reception.cell, "prbs") / cell.prbs
    others_mw = far_mw(net, reception, cell.carrier) + total(heard_mw * min(overlap, 1))
    store(link.heard_cell, load(reception.cell))
    store(link.heard, heard_mw * ((_ONE - idle) * per_signal))
    link.fixed_impairment = max((air.noise_mw + idle * others_mw) * per_signal, air.least_impairment)
    link.far_interference = reception.rest_mw * (_ONE - idle) * per_signal


@inline
def busy_draw(net: Net) -> np.uint64:
    """One draw for the present slot, which each cell's key turns into its own."""
    return scramble(net.run.key, BUSY, net.run.now_ms >> net.config.busy_slot_bits)


@inline
def is_busy(cell: Record, draw: np.uint64) -> bool:
    """Always true of a simulated cell. One outside the focus is busy for its background load's share."""
    return (cell.busy_key * draw) >> np.uint64(64 - BUSY_BITS) < cell.busy_below


@inline
def mean_activity(cell: Record) -> float:
    return np.float64(cell.activity) * cell.busy_below / 2**BUSY_BITS


@inline
def set_activity(net: Net, cell: Record, share: float) -> None:
    """Records the share of the band on which a simulated cell now sends data."""
    if cell.simulated:
        carrier = net.carrier[cell.carrier]
        carrier.load += (np.float64(np.float32(share)) - cell.activity) * carrier.cell_share
        if cell.activity_ms < net.run.now_ms:
            cell.earlier_activity, cell.activity_ms = cell.activity, net.run.now_ms
        cell.activity = share
