"""Each carrier's frame, link adaptation and resource-block groups, as the kernels' tables."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from celltwin.common.arrays import Array
from celltwin.twin import block_sizes
from celltwin.twin.air import SYMBOLS, Air, Band, widest_by_carrier
from celltwin.twin.fading import ROWS, fading_table
from celltwin.twin.kernels import state
from celltwin.twin.kernels.channel import FADING_STEP_BITS
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.scenario import Link

CQI_EFFICIENCY = np.array(block_sizes.TABLES["64qam"]["cqi_efficiency"])
# The SINRs at which each of LTE's CQIs has 10 % block errors. The standard sets none; docs/validation.md
# says where these are published.
CQI_DB = np.array([-6.7, -4.7, -2.3, 0.2, 2.4, 4.3, 5.9, 8.1, 10.3, 11.7, 14.1, 16.3, 18.7, 21.0, 22.7])
_LTE_CURVE = (
    np.r_[CQI_EFFICIENCY, 6.5, 8],
    np.r_[CQI_DB, 26.4, 32.3],
)  # Its last slope, carried on for 256QAM.
SHANNON_GAP = -math.log(5 * 0.00005) / 1.5
"""ns-3's, for a bit error rate of 0.00005."""
_HIGHEST_CODE_RATE = 0.93  # An LTE UE need not decode more (TS 36.213, 7.1.7).
_CRS_ELEMENTS = {1: 6, 2: 12, 4: 16}
"""Of a PRB, beyond the control symbols, by the number of ports."""
_SPECIAL_SUBFRAME_SHARE = 0.75  # TS 36.213, 7.1.7
_WATERFALL_DB, _STEP_DOWN_DB = 0.4, 0.5
_TOP_SINR = {"64qam": 2.0**10, "256qam": 2.0**12}  # Of a layer, where the transmitter's errors set a limit
_TYPICAL_PRB_BITS = 300
_LEAST_IMPAIRMENT = 1e-4
_TOP_DB, _LAYERS_DB = 25, {1: 0, 2: 4, 4: 9}
_FEEDBACK_SLOTS, _REPEAT_SLOTS = {"lte": 4, "nr": 2}, {"lte": 4, "nr": 3}
"""The least from a block to the UE's answer, and from that to the repeat."""


def group_prbs(band: Band) -> int:
    """TS 36.213, table 7.1.6.1-1, and the first configuration of TS 38.214, table 5.1.2.2.1-1."""
    prbs = band.prbs
    if band.air.nr:
        return 2 << (prbs > 36) + (prbs > 72) + (prbs > 144)
    return 1 + (prbs > 10) + (prbs > 26) + (prbs > 63)


def noise_dbm(link: Link, air: Air) -> float:
    """On one resource element."""
    return -174 + 10 * math.log10(1000 * air.spacing_khz) + link.noise_figure_db


def configure_scheduler(config: Any, link: Link) -> None:
    config["scheduler"], config["round_robin_ues"] = (
        getattr(state, link.scheduler.upper()),
        link.round_robin_ues,
    )
    config["fairness_weight"], config["iot_leftover"] = (
        1 / link.fairness_window_ms,
        link.iot_priority == "leftover",
    )


def air_table(link: Link, airs: Sequence[Air]) -> tuple[Array, Array]:
    """The table `air` for these carriers, and each one's row."""
    distinct = list(dict.fromkeys(airs))
    table = new_table("air", len(distinct))
    for row, air in zip(table, distinct, strict=True):
        _describe_frame(row, link, air)
        _describe_radio(row, link, air)
        _describe_adaptation(row, link, air)
    return table, np.array([distinct.index(air) for air in airs])


def _control_symbols(link: Link, air: Air) -> int:
    return link.control_symbols or (1 if air.nr else 2)


def _describe_frame(row: Any, link: Link, air: Air) -> None:
    letters = np.array(list(air.pattern))
    period, sending = len(letters), letters != "U"
    row["period"], row["downlink_slots"], row["slots_per_ms"] = period, sending.sum(), air.slots_per_ms
    row["downlink_slot"][:period] = np.where(sending, sending.cumsum() - 1, -1)
    row["special"][:period], row["slot_ms"] = letters == "S", 1 / air.downlink_slots_per_ms
    row["downlink_share"] = air.downlink_share
    row["average_kept"] = 1 - min(np.float32(1 / link.fairness_window_ms) * row["slot_ms"], 1)
    slots = round(link.cqi_delay_ms * air.downlink_slots_per_ms)
    row["cqi_delay_slots"] = min(max(slots, 1), state.HISTORY_SLOTS - 2)

    # The UE answers in a slot that has an uplink, and the repeat waits for one with a downlink.
    ahead = np.tile(letters, 2 * state.HARQ_SLOTS + 4)
    answers = np.flatnonzero(ahead != "D" if air.tdd else ahead == "D")
    if "U" in air.pattern:
        answers = np.flatnonzero(ahead == "U")
    sends, own = np.flatnonzero(ahead != "U"), np.arange(sending.sum())
    answered = answers[np.searchsorted(answers, sends[own] + _FEEDBACK_SLOTS[air.technology])]
    repeats = np.searchsorted(sends, answered + _REPEAT_SLOTS[air.technology]).clip(
        max=own + state.HARQ_SLOTS
    )
    row["repeat_after"][sends[own]] = repeats - own
    row["repeat_ms"] = (sends[repeats] - sends[own]).mean() / air.slots_per_ms


def _describe_radio(row: Any, link: Link, air: Air) -> None:
    row["nr"], row["layers"] = air.nr, air.layers
    row["noise_mw"], row["top_sinr"] = 10 ** (noise_dbm(link, air) / 10), _TOP_SINR[air.modulation]
    # With many bits on an element, rates would still grow where `flow`'s tables and real radios end.
    row["least_impairment"] = _LEAST_IMPAIRMENT * (air.layers > 2 or air.modulation != "64qam")
    row["typical_prb_bits"] = _TYPICAL_PRB_BITS * (1 + air.beam_gain_db / 8) * (1.5 if air.layers > 2 else 1)
    usual = 0.01 if air.nr else 0.1
    row["idle_interference"] = usual if link.idle_interference is None else link.idle_interference
    # Each of LTE's first two ports sends on two of twelve subcarriers. NR's SSBs fill theirs.
    row["reference_share"] = 1 if air.nr else 2 * min(air.transmitters, 2) / 12


def _thresholds_db(link: Link, air: Air) -> tuple[Array, Array, Array]:
    """The SINR that each CQI and each MCS needs, and which MCSs can be used."""
    table = block_sizes.TABLES[air.modulation]
    if not air.nr:
        elements = 12 * (SYMBOLS - _control_symbols(link, air)) - _CRS_ELEMENTS[air.transmitters]
        elements -= 4 * (air.transmitters == 4 and link.control_symbols == 1)  # The second symbol's
        efficiency = block_sizes.lte_block_bits(air.modulation)[:, 50] / (50 * elements)
        usable = efficiency <= max(table["nr_order"]) * _HIGHEST_CODE_RATE
        return np.interp(table["cqi_efficiency"], *_LTE_CURVE), np.interp(efficiency, *_LTE_CURVE), usable
    efficiency, known_db = _nr_efficiency(air), np.array(table["nr_threshold_db"])
    known = ~np.isnan(known_db)
    # Beyond the figures, the gap to Shannon's limit is that of the nearest.
    gap_db = efficiency[known], known_db[known] - _shannon_db(efficiency[known])
    cqi_db, mcs_db = (
        _shannon_db(own) + np.interp(own, np.maximum.accumulate(gap_db[0]), gap_db[1])
        for own in (np.array(table["cqi_efficiency"]), efficiency)
    )
    return cqi_db, np.where(known, known_db, mcs_db), np.ones(len(mcs_db), bool)


def _nr_efficiency(air: Air) -> Array:
    table = block_sizes.TABLES[air.modulation]
    return np.multiply(table["nr_order"], table["nr_rate_x1024"]) / 1024


def _shannon_db(efficiency: Array, gap: float = 1.0) -> Array:
    return 10 * np.log10(gap * (2**efficiency - 1))


def _describe_adaptation(row: Any, link: Link, air: Air) -> None:
    for name in ("subband_cqi", "cqi_period_ms", "cqi_delay_ms", "max_transmissions"):
        row[name] = getattr(link, name)
    row["step_down_db"] = _STEP_DOWN_DB * (link.outer_loop and link.block_errors)
    row["step_up_db"] = row["step_down_db"] * link.target_bler / (1 - link.target_bler)
    row["target_bler"] = link.target_bler * link.block_errors

    cqi_efficiency = np.array(block_sizes.TABLES[air.modulation]["cqi_efficiency"])
    cqi_db, mcs_db, usable = _thresholds_db(link, air)
    row["top_db"], row["top_mcs"] = (
        _TOP_DB + cqi_db[-1] - CQI_DB[-1] + _LAYERS_DB[air.layers],
        len(mcs_db) - 1,
    )
    if link.cqi_model == "shannon_gap":
        cqi_db, usable[:] = _shannon_db(cqi_efficiency, SHANNON_GAP), True
        mcs_db = np.interp(np.arange(len(mcs_db)), np.linspace(0, len(mcs_db) - 1, 15), cqi_db)
        if air.nr or air.modulation != "64qam":  # Then each MCS has its own efficiency, and no CQI's.
            mcs_db = np.maximum.accumulate(_shannon_db(_nr_efficiency(air), SHANNON_GAP))
    row["cqi_sinr"], row["cqi_efficiency"] = 10 ** (cqi_db / 10), cqi_efficiency
    row["mcs_db"][: len(mcs_db)] = mcs_db

    # Steps are read at their upper edge, so that a value right on a threshold meets it.
    efficiency = (1 + np.arange(len(row["db_of_efficiency"]))) / state.STEPS_PER_BIT
    row["db_of_efficiency"] = np.interp(efficiency, cqi_efficiency, cqi_db)
    row["cqi_of_efficiency"] = np.searchsorted(cqi_efficiency, efficiency)
    sinr_db = state.LOWEST_DB + (1 + np.arange(state.DB_STEPS)) / state.STEPS_PER_DB
    best = np.maximum(np.searchsorted(mcs_db[usable], sinr_db) - 1, 0)
    row["mcs_of_db"] = best if link.fixed_mcs is None else link.fixed_mcs
    capacity = (0.5 + np.arange(len(row["db_of_capacity"]))) / state.STEPS_PER_BIT
    row["sinr_of_capacity"], row["db_of_capacity"] = 2**capacity - 1, 10 * np.log10(2**capacity - 1)
    # Block errors fall along a logistic curve that passes 10 % at the MCS's threshold.
    chance = (0.5 + np.arange(state.DECODE_DRAWS)) / state.DECODE_DRAWS
    row["decode_margin_db"] = _WATERFALL_DB * np.log(9 * chance / (1 - chance)) if link.block_errors else 1e3


@cache
def _slot_bits(air: Air, control_symbols: int, prbs: tuple[int, ...]) -> Array:
    """[special, rank, MCS, each of `prbs`]"""
    table, ranks, full = block_sizes.TABLES[air.modulation], range(1, air.layers + 1), np.array(prbs)
    if air.nr:
        mcs = np.c_[table["nr_order"]], np.c_[table["nr_rate_x1024"]]
        return np.array(
            [
                [block_sizes.nr_block_bits(full, *mcs, rank, symbols - control_symbols) for rank in ranks]
                for symbols in (SYMBOLS, air.special_symbols)
            ]
        )
    special = np.maximum((_SPECIAL_SUBFRAME_SHARE * full).astype(int), full > 0)
    by_rank = np.array([block_sizes.lte_subframe_bits(air.modulation, rank) for rank in ranks])
    return np.array([by_rank[..., full], by_rank[..., special]])


def grid_tables(link: Link, bands: Sequence[Band]) -> tuple[Array, Array]:
    """The tables `grid` and `fading`. A carrier's narrower cells use the lowest groups of its widest."""
    widest, grids = widest_by_carrier(bands), new_table("grid", len(bands))
    fadings: dict[tuple[str, int, float], int] = {}
    fading_rows = 0
    for row, band in zip(grids, bands, strict=True):
        air, size = band.air, group_prbs(widest[band.name])
        groups = math.ceil(band.prbs / size)
        row["prbs"] = band.prbs
        row["parts_per_prb"] = state.WHOLE_BAND / (band.prbs * air.downlink_slots_per_ms)
        row["groups"], row["group_prbs"], row["group_share"] = groups, size, size / band.prbs
        row["all_groups"], row["usable_groups"] = 2**groups - 1, 2 ** min(groups, link.usable_groups) - 1
        row["usable_share"] = min(link.usable_groups * size / band.prbs, 1)
        row["short_group"], row["short_by_prbs"] = 2 ** (groups - 1), groups * size - band.prbs
        prbs = (size * np.arange(groups + 1)[:, None] - [0, row["short_by_prbs"]]).clip(0, band.prbs).ravel()
        bits = _slot_bits(air, _control_symbols(link, air), tuple(prbs.tolist())).swapaxes(2, 3)
        row["slot_bits"][tuple(map(slice, bits.shape))] = bits

        kind = air.antennas, math.ceil(widest[band.name].prbs / size), size * 12e3 * air.spacing_khz
        if kind not in fadings:
            fadings[kind], fading_rows = fading_rows, fading_rows + ROWS[link.fading] * air.layers
        row["first_fading_row"], row["fading_rows"], row["layers"] = (
            fadings[kind],
            ROWS[link.fading],
            air.layers,
        )
        doppler_rad_per_ms = 2 * math.pi * band.frequency_mhz / 3e5
        row["fading_step_per_mps"] = doppler_rad_per_ms / state.ROW_RAD * 2**FADING_STEP_BITS
    fading = new_table("fading", fading_rows)
    fading[:] = np.concatenate([fading_table(link.fading, *kind) for kind in fadings])
    return grids, fading
