"""The layout of everything that kernels read and write: one record type a table."""

from typing import Any

import numpy as np

Net = Any
"""Inside a kernel, the tables below by name: `net.ue[u].cell`, `net.run.now_ms`."""
Record = Any

CACHE_LINE = 64
CACHED_UES = 3000
"""More outgrow the processor's nearer caches, so that it pays to fetch records ahead."""
LANES = 32
"""Resource-block groups are worked on all at once, as this many lanes. LTE has at most 25, and NR 19."""
HEARD = 8
"""The cells of one carrier that are kept for each place."""
MOST_CARRIERS = 16
MOST_GROUPS = 25
TILE = 16
"""The radio map is stored in squares of this many pixels a side, and only where UEs can go."""
HARQ_SLOTS = 8
"""A failed block waits for at most this many downlink slots."""
HISTORY_SLOTS = 16
LONGEST_PATTERN, MOST_LAYERS, MOST_SECONDARIES = 40, 4, 4
NO_PEAK_BITS = 1e7
"""In a millisecond. No cell reaches this."""
SAMPLE_MS = 200
REVIEW_MS = 5000
"""How often cells take their recent load, and those outside the focus follow demand."""
NEVER = 2**40 - 1
ENDLESS_BITS = 2**60
SILENT_DB = -300.0
HIGHEST_RSRP_DBM = -44.0
"""The top of the reporting range (TS 36.133, 9.1.4). A threshold there is never cleared."""
WHOLE_BAND = 300_000
"""PRB use is counted in these parts of the band, a number that every LTE bandwidth divides."""
CQI_PARTS = 16
ROW_RAD = 0.15
"""The Doppler phase from one row of the fading table to the next."""

# The axes of look-up tables.
STEPS_PER_BIT, MOST_BITS, MOST_SYMBOL_BITS = 128, 14, 8
LOWEST_DB, STEPS_PER_DB, DB_STEPS = -24.0, 4, 256
MOST_SHARERS = 16
NARROW_SHARE = 0.15
"""The share of the band at which the cost of narrow blocks is measured."""
DECODE_DRAWS = 4096
FILTER_SAMPLES = 256
LOAD_KNOTS = 7
BORDER_M = 0.01
"""The distance from the focus of a place where only a UE that has just left would still be in it."""

FLOW, TTI = range(2)
PROPORTIONAL_FAIR, ROUND_ROBIN, BEST_CQI = range(3)
NO_TRAFFIC, FTP, FULL_BUFFER, IOT = range(4)
STATIC, RANDOM, ROUTE = range(3)
FIXED, UNIFORM, LOGNORMAL, PARETO, EXPONENTIAL = range(5)

# A UE's phase. It is connected from CONNECTED on, and can be served in CONNECTED and PREPARING.
PARKED, NO_SERVICE, IDLE, SETTING_UP, RECOVERING, CONNECTED, PREPARING, EXECUTING = range(8)

# What the journal holds, and the details that its entries give.
KINDS = (
    *("rrc", "reselection", "handover", "link_failure", "download", "own_download"),
    *("secondary_added", "secondary_released"),
)
RRC, RESELECTION, HANDOVER, LINK_FAILURE, DOWNLOAD, OWN_DOWNLOAD, ADDITION, RELEASE = range(len(KINDS))
DETAILS = (
    *("no_service", "idle", "inactive", "active"),
    *("A1", "A2", "A3", "A4", "A5", "ordered"),
    *("rank", "priority", "balancing", "coverage"),
    *("t310", "cell_off", "weak_target"),
    *("complete", "dropped"),
    *("A6", "B1", "B2", "connection", "replaced"),
    "sleep",
)
(
    RRC_NO_SERVICE, RRC_IDLE, RRC_INACTIVE, RRC_ACTIVE,
    A1, A2, A3, A4, A5, ORDERED,
    BY_RANK, BY_PRIORITY, BY_BALANCING, BY_COVERAGE,
    T310, CELL_OFF, WEAK_TARGET,
    COMPLETE, DROPPED,
    A6, B1, B2, WITH_CONNECTION, REPLACED,
    CELL_SLEEP,
) = range(len(DETAILS))  # fmt: skip

# A cell's running totals. Those before GAUGES integrate a gauge over time.
(
    UNCOUNTED, ELAPSED_MS, ON_MS, ENERGY_UJ, IDLE_MS, CONNECTED_MS, ACTIVE_MS, IOT_ACTIVE_MS,
    SECONDARY_MS, SECONDARY_ACTIVE_MS,
    USED_PARTS, USER_BITS, IOT_BITS, OFFERED_BITS, DROPPED_BITS, CQI_SUM, CQI_MS, FIRST_BLOCKS, BLOCK_ERRORS,
    LAST_TTI_BITS, LAST_TTI_MS, DOWNLOADS, DROPPED_SESSIONS, CONNECTIONS,
    HANDOVERS, HANDOVERS_IN, PING_PONGS, LINK_FAILURES, RESELECTIONS,
    SECONDARY_BITS,  # Sent for other cells' UEs
    AGGREGATED_BITS,  # Sent by other cells, for its own
    SECONDARY_ADDS, BACKED_OFF_BITS, ASLEEP_MS, TOTALS,
) = range(35)  # fmt: skip
GAUGES = USED_PARTS

# Whether a UE's time counts towards coverage, and how.
UNSEEN, COVERED, UNCOVERED = range(3)

# A cell's dormancy. It sends up to DRAINING, and is LEAVING only while its wish to sleep is judged.
AWAKE, DRAINING, LEAVING, ASLEEP, WAKING = range(5)

# How far a change of settings reaches.
UNCHANGED, OWN_UES, ALL_UES = range(3)


def _record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


def _lined(**fields: Any) -> np.dtype[np.void]:
    """A record of whole cache lines, so that fields which are listed together are fetched together."""
    spare = -_record(**fields).itemsize % CACHE_LINE
    return _record(**fields, to_cache_line=("u1", spare))


CONFIG = _record(
    cells="i8", ues="i8", links="i8", carriers="i8", timer_leaves="i8", focused="?",
    near_focus_m="f8",  # This near to the focus, a parked UE still has its sessions.
    busy_slot_bits="i8",  # A cell outside the focus is busy or silent for 2**this ms at a time.
    tick_ms="i8",  # At `flow`, how often a lone download looks at its neighbours again.
    # The clock and demand
    day_ms="i8", speedup="f8", demand_steps="i8", demand_step_ms="f8",
    # The radio map
    west_m="f8", south_m="f8", pixels_per_m="f8", tile_columns="i8", tile_rows="i8",
    # The scheduler
    slots_per_ms="i8",  # Of the quickest carrier
    several_blocks="?",  # Whether any UE can get more than one in a millisecond
    scheduler="i8", round_robin_ues="i8", fairness_weight="f4", iot_leftover="?",
    # RRC
    setup_delay_ms="i8", inactivity_timer_ms="i8", handover_preparation_ms="i8",
    handover_interruption_ms="i8",
    ping_pong_window_ms="i8", t310_ms="i8", t320_ms="i8", reestablishment_ms="i8", reselection_time_ms="i8",
    q_out="f4", q_in="f4", min_rsrp_dbm="f4", reselection_hysteresis_db="f4", higher_priority_dbm="f4",
    serving_low_dbm="f4", lower_priority_dbm="f4", filter_kept=("f4", FILTER_SAMPLES),
    activation_delay_ms="i8", deactivation_timer_ms="i8", release_margin_db="f4",
    wake_up_ms="i8",
    shared_symbols="?",  # Whether any amplifier that saves by symbol has several carriers
)  # fmt: skip
AIR = _record(
    # The frame. Its arrays are by slot of the pattern, and `slot_ms` is the mean time between downlink slots.
    slots_per_ms="i8", period="i8", downlink_slots="i8", slot_ms="f4", downlink_share="f4", repeat_ms="f4",
    downlink_slot=("i1", LONGEST_PATTERN), special=("u1", LONGEST_PATTERN),
    repeat_after=("u1", LONGEST_PATTERN),
    nr="?", layers="i4", average_kept="f4", cqi_delay_slots="i8", top_mcs="i4",
    top_db="f4",  # Above this SINR, a better channel only adds margin.
    typical_prb_bits="i4",  # In a slot
    least_impairment="f4", subband_cqi="?", cqi_period_ms="i8", cqi_delay_ms="i8", max_transmissions="i8",
    target_bler="f4", step_up_db="f4", step_down_db="f4",
    noise_mw="f4", idle_interference="f4", reference_share="f4", top_sinr="f4",
    cqi_sinr=("f4", 15), cqi_efficiency=("f4", 15), mcs_db=("f4", 29),
    db_of_capacity=("f4", STEPS_PER_BIT * MOST_BITS + 1),
    sinr_of_capacity=("f4", STEPS_PER_BIT * MOST_BITS + 1),
    db_of_efficiency=("f4", STEPS_PER_BIT * MOST_SYMBOL_BITS),
    cqi_of_efficiency=("u1", STEPS_PER_BIT * MOST_SYMBOL_BITS),
    mcs_of_db=("u1", DB_STEPS), decode_margin_db=("f4", DECODE_DRAWS),
)  # fmt: skip
RUN = _record(
    now_ms="i8", fidelity="i8", key="u8", background_step="i8", scratch_cell=("i4", MOST_SECONDARIES),
    sleepers="?",  # Whether any cell is told to sleep, or is not awake
)  # fmt: skip
CARRIER = _record(
    air="i8", first_cell="i4", cells="i4",  # Its stretch of the table `by_carrier`
    cell_share="f8", load="f8", top_priority="i8",
    asleep_share="f4",  # Of the cells that are on. Far ones are heard only as a sum, which loses this share.
    # The slot in hand: its number among downlink slots, and how many of those a repeat waits
    slot="i8", special="i8", repeat_after="i8",
)  # fmt: skip
GRID = _record(
    prbs="i8", parts_per_prb="f8", groups="i8", group_prbs="i8", all_groups="i8",
    usable_groups="i8", short_group="i8", short_by_prbs="i8", usable_share="f8", group_share="f8",
    first_fading_row="i8", fading_rows="i8", fading_step_per_mps="f8", layers="i8",
    # [special slot, rank, twice the groups and one more if the short one is among them, MCS]
    slot_bits=("i4", (2, MOST_LAYERS, 2 * LANES, 29)),
)  # fmt: skip
CELL = _lined(
    # What neighbours read. `level` is the power of one resource element; `rank_dbm` adds the cell's offset.
    level_mw="f4", level_dbm="f4", rank_dbm="f4", activity="f4", busy_key="u8", busy_below="u8",
    prbs="f4", earlier_activity="f4", activity_ms="i8",  # What `activity` was before it last moved, and when
    flicker="f4",  # The chance that it starts to send between a neighbour's report and the block that follows
    depth="f4",  # The share of its band that it uses while it sends
    cqi_parts="i8", turns="i8", used=("u4", HISTORY_SLOTS),
    # The links that can be served, as a list through `link.next`
    head="i4", listed="i4", blocks=("u1", HARQ_SLOTS), settled_ms="i8", refresh_ms="i8",
    carrier="i4", grid="i4", air="i4", site="i4",
    simulated="?", changed="u1", dormancy="u1", data_share="f4", quality="f4", peak_bits="f4",
    seen_factor="f4",  # Of its bits, in its UEs' own throughput
    tick_ms="i4",  # How long its UEs' view of their neighbours holds
    starts="i4", sending_ms="i4",  # Since the last review
    off_ms="i8", off_failures="i8",  # When it last went off, and the links that this broke
    total=("i8", TOTALS), gauge=("i8", GAUGES), energy_per_part_uj="f8", load_mark="i8", recent_load="f8",
    dormancy_due_ms="i8",  # When it has drained or woken, or may next try to sleep
    asleep="i8",  # The gauge of ASLEEP_MS
    # Settings
    a2_threshold_dbm="f8", a4_threshold_dbm="f8", a5_threshold1_dbm="f8", a5_threshold2_dbm="f8",
    a3_offset_db="f8", hysteresis_db="f8", time_to_trigger_ms="i8", cell_offset_db="f8",
    reselection_priority="i8", tx_power_dbm="f8", on="i8", iot_rate="f8", imlb_load="f8",
    secondary_threshold_dbm="f8", a6_offset_db="f8", max_carriers="i8", activation_kb="f8",
    tilt_deg="f8", sleep="i8", imlb_target_dbm=("f8", MOST_CARRIERS),
)  # fmt: skip
POWER = _record(
    sibling="i8",  # The cells of a radio unit, as a ring
    sleep_w="f8", waking_w="f8", awake_w="f8",  # The cell's part of the unit's fixed draw
    amplifier_w="f8",  # The whole unit's, drawn only in symbols in which it sends
    signal_share="f8",  # Of symbols: those that it sends with no load
    slope="f8", idle_share="f4",  # Watts for each that is radiated, and the share radiated with no load
)  # fmt: skip
TRIGGER = _record(due_ms="i8", target="i4", on="?")
CURSOR = _record(number="i8", time_ms="i8", laps="i8", step="i8", level="f8")
UE = _lined(
    # Bits. `own` ones are those that a user's process asked for; they go first.
    backlog_bits="i8", own_bits="i8", own_mark_bits="i8", delivered_bits="i8", seen_bits="f8",
    offered_bits="i8", in_flight_bits="i8", traffic="u1", phase="u1", listed="?",
    aggregated="?",  # A secondary link is listed too.
    link="i4", key="u8", cell="i4", downloading="?", secondaries="u1", place="i4", group="i4",
    own_pending="?", queued_bits="i8", dropped_bits="i8", waited_ms="i8",
    last_data_ms="i8", service_ms=("i8", 3),
    # What the counters were last told
    booked_cell="i4", booked_presence="u1", booked_waiting="u1", booked_seen="?", booked_rrc="u1",
    booked_service="u1",
    # Sessions: `arrival` is the next to be offered, `session` the one in hand
    arrival=CURSOR, session=CURSOR, stream="i4", files_left="i4", file_bits="i8", file_since_ms="i8",
    file_due_ms="i8",
    # Movement, along straight legs
    home="i4", leg="i4", x_m="f8", y_m="f8", east_per_ms="f8", north_per_ms="f8", leg_from_ms="f8",
    leg_until_ms="f8", wall_rad="f8", move_ms="i8",
    # Measurements. `lag_db` is what the layer-3 filter added to each of `lag_cell` at `lag_sample`.
    lag_db=("f4", HEARD), lag_cell=("u2", HEARD), lag_sample="i8",
    a2=TRIGGER, a3=TRIGGER, a5=TRIGGER, idle=TRIGGER,
    other_carriers_ms="i8", t310_due_ms="i8",
    # Handover and reselection
    target="i4", previous_cell="i4", entered_ms="i8", serving_dbm="f4", target_dbm="f4", cause="u1",
    own_carrier="i1",
    usual_carrier="i1",  # Among carriers of equal priority it prefers this one
    top_carrier="i1", top_carrier_dbm="f4", top_carrier_until_ms="i8",
    # Its `secondaries` links are rows that follow one another.
    first_secondary="i4", secondaries_due_ms="i8", latest_ms="i8", latest_bits="i8",
)  # fmt: skip
LINK = _lined(
    reported=("f4", LANES),
    # Over the wanted signal: what never changes, the full load of each heard cell, and that of the rest
    heard_cell=("u2", HEARD), heard=("f4", HEARD), fixed_impairment="f4", far_interference="f4",
    fading_step="i4", cell="i4",
    # What each TTI's walk along a cell's list needs is in one cache line.
    ue="i4", next="i4", key="u8", report_ms="i8", turn="i8", passed_slot="i8", fading_phase="i8",
    average_bits="f4", offset_db="f4", rank="i2", cqi="i2", epoch="i4",
    previous="i4", sibling="i4",  # The UE's listed links, as a list from its primary one
    secondary="?", listed="?", active="?",
    # At `flow`. Until `tail_ms` the last bit of a download waits for a retransmission.
    rates="i4", sinr_step="i2", cqi_parts="i2", bits_per_ms="f8", carried_bits="f8", tail_ms="i8",
    burst_ms="i8", back_off_db="f4", more_errors="f4", pace="f4", need="f4", cap_bits="f4", last_bits="f4",
    weight="f4", settled_ms="i8",
    elsewhere_bits_per_ms="f8",  # On the UE's other links
    activation_ms="i8",
)  # fmt: skip
BLOCK = _record(
    link="i4", epoch="i4", groups="u4", bits="i4", margin_db="f4", combined_sinr="f4",
    mcs="u1", rank="u1", attempts="u1", special="?", prbs="u2", capacity_step="u2"
)  # fmt: skip
GROUP = _record(
    bands="i8",  # A bit for each carrier that can hold the connection
    measured="i8",  # The same with those that can only be secondary
    partners=("i1", (MOST_CARRIERS, MOST_CARRIERS)),  # By primary carrier, the best first, and then -1
    quality=("f4", 24), quality_by_hour="?", other_carriers_ms="i8",
    first_rates="i8", fading_speed_mps="f8",
    movement="i8", speed_m_per_ms="f8", move_period_ms="i8", first_corner="i8", corners="i8",
    files_per_session="i8", file_sizes="i8", file_spread="f8", file_bits=("f8", 24),
    reading_times="i8", reading_ms=("f8", 24), patience_ms="i8",
    video_share="f8", video_bits_per_ms="f8",
)  # fmt: skip
HOME = _record(
    x_m="f8", y_m="f8", radius_m="f8", corner_rad="f8", sides="i8", mast_x_m="f8", mast_y_m="f8", clear_m="f8"
)  # fmt: skip
POINT = _record(x_m="f8", y_m="f8")
RECEPTION = _record(cell=("u2", HEARD), gain_db=("f4", HEARD), gain=("f4", HEARD), rest_mw="f4")
"""What reaches one place on one carrier."""
FADING = _record(gain=("f4", LANES))
RATES = _record(
    bits_per_ms="f4",
    used="f4",
    bler="f4",
    narrow_resent="f4",
    cqi_parts="i4",
    narrow_cost="f4",
    variance="f4",
)
BACKGROUND = _record(
    load=("f4", LOAD_KNOTS), depth=("f4", LOAD_KNOTS), flicker=("f4", LOAD_KNOTS), data_share="f4",
    first_source="i4", sources="i4",
)  # fmt: skip
SOURCE = _record(stream="i4", knots_per_mbps="f4")
JOURNAL = _record(entries="i8", grants="i8", kinds="i8", grants_from_ms="i8", grants_until_ms="i8", stop="?")
ENTRY = _record(
    time_ms="i8", since_ms="i8", bits="i8", ue="i4", cell="i4", target="i4", serving_dbm="f4",
    target_dbm="f4",
    kind="u1", detail="u1",
)  # fmt: skip
GRANT = _record(
    time_ms="i8", cell="i4", ue="i4", groups="u4", bits="i4", sinr_db="f4",
    prbs="u2", mcs="u1", rank="u1", attempt="u1", decoded="?",
)  # fmt: skip

FIXED_TABLES: dict[str, np.dtype[Any]] = {
    "config": CONFIG,
    "air": AIR,  # Air interfaces. Each carrier has one, which those that are alike share.
    "grid": GRID,  # The resource blocks of a carrier's cells of one width
    "by_carrier": np.dtype("i4"),  # The cells' numbers, in order of carrier
    "power": POWER,  # [cell]
    "group": GROUP,
    "home": HOME,
    "corner": POINT,
    "tile": np.dtype("i4"),
    "reception": RECEPTION,  # [place, carrier]
    "focus_distance_m": np.dtype("f4"),  # [place]
    "fading": FADING,  # [kind, row, rank]
    "rates": RATES,  # [speed, grid, sharers, step of SINR]
    "sessions": np.dtype("f8"),  # [stream, step]: how many one UE is expected to have started by then
    "demand": np.dtype("f4"),  # [stream, step]: the Mbit/s that one UE asks for
    "background": BACKGROUND,  # [cell]
    "source": SOURCE,  # Whose demand each cell outside the focus follows
}
"""What a scenario fixes. Twins of one scenario share these, but swap some as powers or the schedule say."""
STATE_TABLES: dict[str, np.dtype[Any]] = {
    "run": RUN,
    "timer": np.dtype("i8"),
    "carrier": CARRIER,
    "cell": CELL,  # The last is a silent stand-in for "no cell".
    "ue": UE,
    "link": LINK,  # Between a UE and a cell. The backlog that it serves is the UE's.
    "block": BLOCK,  # [cell, HARQ slot, grant]
}
"""What a run changes. A snapshot is a copy of these."""
WATCH_TABLES: dict[str, np.dtype[Any]] = {
    "journal": JOURNAL,
    "entry": ENTRY,
    "grant": GRANT,
    "watched": np.dtype("u1"),  # [ue]: a bit for each kind of entry that ends a stride
}
"""What listeners ask for and get. Nothing in the model reads these."""
TABLES = FIXED_TABLES | STATE_TABLES | WATCH_TABLES
SINGLE_ROW = ("config", "run", "journal")
