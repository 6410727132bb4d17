"""Which cell an idle UE camps on (TS 36.304, 5.2.4), and idle-mode load balancing."""

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.radio import best_cell, rsrp_dbm
from celltwin.twin.kernels.state import (
    BY_BALANCING,
    BY_COVERAGE,
    BY_PRIORITY,
    BY_RANK,
    HIGHEST_RSRP_DBM,
    NEVER,
    SILENT_DB,
    Net,
    Record,
)

_DEDICATED_PRIORITY = 16


@inline
def supports(net: Net, ue: Record, carrier: int) -> bool:
    return bool(net.group[ue.group].bands >> carrier & 1)


@inline
def drop_dedicated_priority(net: Net, ue: Record) -> None:
    ue.top_carrier, ue.top_carrier_until_ms = ue.own_carrier, NEVER
    ue.top_carrier_dbm = net.config.higher_priority_dbm


@inline
def priority_of(ue: Record, carrier: int, broadcast: int) -> int:
    """In half ranks, so that the UE's usual carrier breaks a tie."""
    return _DEDICATED_PRIORITY if carrier == ue.top_carrier else 2 * broadcast + (carrier == ue.usual_carrier)


@kernel
def strongest_suitable(net: Net, ue: Record) -> int:
    """Cell selection, for a UE that has no cell. Returns -1 if none will do."""
    choice, choice_dbm = -1, SILENT_DB
    for carrier in range(net.config.carriers):
        if supports(net, ue, carrier):
            c, ranked_dbm = best_cell(net, ue, carrier)
            if ranked_dbm > choice_dbm and ranked_dbm - net.cell[c].cell_offset_db > net.config.min_rsrp_dbm:
                choice, choice_dbm = c, ranked_dbm
    return choice


@kernel
def better_cell(net: Net, ue: Record) -> int:
    """The cell to reselect to, or -1. The reason and both RSRPs are left on the UE."""
    config, serving = net.config, net.cell[ue.cell]
    serving_dbm = rsrp_dbm(net, ue, np.int64(ue.cell))
    to_beat_dbm = serving_dbm + serving.cell_offset_db + config.reselection_hysteresis_db
    own_priority = priority_of(ue, np.int64(serving.carrier), serving.reselection_priority)
    weak = serving_dbm < config.serving_low_dbm
    choice, choice_priority, choice_dbm = -1, -1, SILENT_DB
    for carrier in range(config.carriers):
        dedicated = carrier == ue.top_carrier
        may_win = (
            weak
            or carrier == serving.carrier
            or priority_of(ue, carrier, net.carrier[carrier].top_priority) >= own_priority
        )
        if not (may_win and supports(net, ue, carrier)):
            continue
        c, ranked_dbm = best_cell(net, ue, carrier)
        if c == ue.cell:
            continue
        level_dbm = ranked_dbm - net.cell[c].cell_offset_db
        priority = priority_of(ue, carrier, net.cell[c].reselection_priority)
        if carrier == serving.carrier or priority == own_priority:
            cause, qualifies = BY_RANK, ranked_dbm > to_beat_dbm
        elif priority > own_priority:
            cause = BY_BALANCING if dedicated and ue.top_carrier_until_ms != NEVER else BY_PRIORITY
            qualifies = level_dbm > (ue.top_carrier_dbm if dedicated else config.higher_priority_dbm)
        else:
            cause, qualifies = BY_COVERAGE, weak and level_dbm > config.lower_priority_dbm
        better = priority > choice_priority or (priority == choice_priority and ranked_dbm > choice_dbm)
        if qualifies and better and level_dbm > config.min_rsrp_dbm:
            choice, choice_priority, choice_dbm = c, priority, ranked_dbm
            ue.cause, ue.target_dbm = cause, level_dbm
    ue.serving_dbm = serving_dbm
    return choice


@kernel
def balance_on_release(net: Net, ue: Record) -> None:
    """A loaded cell gives top priority to the carrier that clears its threshold by the widest margin."""
    serving, widest_db = net.cell[ue.cell], 0.0
    if serving.recent_load <= serving.imlb_load:
        return
    for carrier in range(net.config.carriers):
        threshold_dbm = serving.imlb_target_dbm[carrier]
        if carrier != serving.carrier and threshold_dbm < HIGHEST_RSRP_DBM and supports(net, ue, carrier):
            c, ranked_dbm = best_cell(net, ue, carrier)
            margin_db = ranked_dbm - net.cell[c].cell_offset_db - threshold_dbm
            if margin_db > widest_db:
                widest_db, ue.top_carrier, ue.top_carrier_dbm = margin_db, carrier, threshold_dbm
                ue.top_carrier_until_ms = net.run.now_ms + net.config.t320_ms
