"""Whether stored state is safe to give to the kernels, which follow it without looking."""

from collections.abc import Iterator, Mapping

import numpy as np

from celltwin.common.arrays import Array
from celltwin.twin.kernels import state as s
from celltwin.twin.kernels import timers
from celltwin.twin.kernels.radio import BUSY_BITS
from celltwin.twin.kernels.traffic import IOT_SLICE_MS
from celltwin.twin.settings import SETTINGS

Tables = Mapping[str, Array]
Range = tuple[float, float]
_LARGE = 2.0**62


def fields_of(table: Array, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """A view of each field, under a name such as `arrival.step`."""
    if table.dtype.names is None:
        yield prefix[:-1], table
    for name in table.dtype.names or ():
        yield from fields_of(table[name], f"{prefix}{name}.")


def check_state(tables: Tables, fresh: Tables) -> None:
    """Raises ValueError. `fresh` are the scenario's tables at time zero."""
    ranges = _ranges(int(tables["run"]["now_ms"][0]), fresh)
    for name, table in tables.items():
        for field, values in fields_of(table):
            low, high = ranges.get(f"{name}.{field}") or _usual_range(field, values)
            if name == "cell" and field in SETTINGS:  # Not the stand-in cell, or carriers that there are not.
                values = values[:-1].reshape(len(values) - 1, -1)[:, : len(fresh["carrier"])]
            if not ((values >= low) & (values <= high)).all():
                raise ValueError(f"{name}.{field} is out of range")
    for what, holds in (
        ("timers", _timers_hold),
        ("lists of UEs", _lists_hold),
        ("UEs' links", _links_hold),
        ("UEs' schedules", _schedules_hold),
        ("transport blocks", _blocks_hold),
        ("bits in flight", _flights_hold),
    ):
        if not holds(tables, fresh):
            raise ValueError(f"its {what} contradict one another")


def _usual_range(field: str, values: Array) -> Range:
    if values.dtype.kind == "f":
        return -1e30, 1e30
    return (-np.inf, np.inf) if values.dtype.kind == "u" or not field else (-_LARGE, _LARGE)


def _ranges(now_ms: int, fresh: Tables) -> dict[str, Range]:
    config = fresh["config"][0]
    cells, links, steps = int(config["cells"]), int(config["links"]), int(config["demand_steps"])
    places = len(fresh["reception"]) // config["carriers"]
    by_range: list[tuple[Range, str]] = [
        ((0, s.NEVER // 2), "run.now_ms"),
        ((fresh["run"]["fidelity"][0], s.TTI), "run.fidelity"),
        ((-1e-9, 1.001), "carrier.load carrier.cell_share carrier.asleep_share"),
        (
            (0, 1),
            "cell.activity cell.data_share cell.earlier_activity cell.depth cell.flicker",
        ),
        ((0, s.WAKING), "cell.dormancy"),
        ((0, 1), "cell.asleep"),
        ((0, s.NEVER), "cell.dormancy_due_ms"),
        ((0, 2**BUSY_BITS), "cell.busy_below"),
        ((0, s.MOST_GROUPS), "cell.blocks"),
        ((0, now_ms), "cell.settled_ms link.settled_ms link.burst_ms"),
        ((0, 1e30), "cell.level_mw link.heard link.fixed_impairment link.far_interference"),
        ((0, 1e30), "block.combined_sinr"),
        ((0, 1e30), "link.average_bits ue.arrival.level ue.session.level ue.leg_from_ms ue.leg_until_ms"),
        ((-1, links - 1), "cell.head link.next link.sibling"),
        ((0, max(links - 1, 0)), "block.link"),
        ((0, cells - 1), "ue.cell ue.booked_cell ue.target"),
        ((-1, cells - 1), "link.cell"),
        ((0, cells), "link.heard_cell"),
        ((0, places - 1), "ue.place"),
        ((-1, config["carriers"] - 1), "ue.own_carrier ue.top_carrier"),
        ((0, s.EXECUTING), "ue.phase"),
        ((0, 0), "ue.idle.on"),  # A UE reselects at once, so this would send it to no cell.
        ((0, s.GAUGES - 1), "ue.booked_presence ue.booked_waiting"),
        ((0, s.UNCOVERED), "ue.booked_service"),
        ((0, s.RRC_ACTIVE), "ue.booked_rrc"),
        ((0, len(s.DETAILS) - 1), "ue.cause"),
        ((0, _LARGE), "ue.backlog_bits ue.own_bits ue.own_mark_bits ue.leg block.bits ue.in_flight_bits"),
        ((0, _LARGE), "link.carried_bits"),
        ((0, fresh["group"]["files_per_session"].max(initial=0)), "ue.files_left"),
        ((0, steps - 1), "ue.arrival.step ue.session.step"),
        # No UE starts a session each millisecond.
        ((0, 100 + now_ms), "ue.arrival.number ue.session.number"),
        ((0, 2**40), "ue.arrival.laps ue.session.laps"),
        ((0, 2 * s.NEVER), "ue.secondaries_due_ms link.activation_ms"),
        ((0, 2 * s.NEVER), "ue.move_ms ue.file_due_ms ue.arrival.time_ms ue.session.time_ms cell.refresh_ms"),
        ((-1e8, 1e8), "ue.x_m ue.y_m ue.wall_rad"),
        ((-1, 1), "ue.east_per_ms ue.north_per_ms"),
        ((0, s.MOST_SYMBOL_BITS - 0.1), "link.reported"),
        ((-12, 12), "link.offset_db link.back_off_db link.more_errors"),
        ((0, 2), "link.pace"),
        ((1, 2**16), "cell.tick_ms"),
        ((0, 2**30), "cell.starts cell.sending_ms"),
        ((0, s.MOST_LAYERS), "link.rank block.rank"),
        ((0, s.DB_STEPS - 1), "link.sinr_step"),
        (
            (0, len(fresh["rates"]) / s.DB_STEPS - s.MOST_SHARERS if len(fresh["rates"]) else _LARGE),
            "link.rates",
        ),
        ((0, 1e8), "link.bits_per_ms link.last_bits"),
        ((0, now_ms + 1000), "link.tail_ms"),
        ((0, len(fresh["air"]["mcs_db"][0]) - 1), "block.mcs"),
    ]
    settings = {f"cell.{name}": (setting.low, setting.high) for name, setting in SETTINGS.items()}
    return settings | {name: limits for limits, names in by_range for name in names.split()}


def _timers_hold(tables: Tables, fresh: Tables) -> bool:
    tree, run, cells = tables["timer"], tables["run"][0], len(fresh["cell"]) - 1
    half = len(tree) // 2
    due_ms, number = np.divmod(tree[half:], 2**timers.NUMBER_BITS)
    armed = np.flatnonzero(due_ms != s.NEVER)
    return bool(
        (tree[1:half] == np.minimum(tree[2::2], tree[3::2])).all()
        and (number[armed] == armed).all()
        and (due_ms >= run["now_ms"]).all()
        and (armed <= cells + (timers.PER_UE - 1) * len(fresh["ue"]) + len(fresh["link"])).all()
        and not (run["fidelity"] == s.TTI and ((armed > 0) & (armed <= cells)).any())
    )


def _lists_hold(tables: Tables, fresh: Tables) -> bool:
    """Each listed link is on its cell's list once, and no other is."""
    link, cell = tables["link"], tables["cell"]
    owner, after = np.where(link["listed"], link["cell"], -1).tolist(), link["next"].tolist()
    for c, (at, listed) in enumerate(zip(cell["head"].tolist(), cell["listed"].tolist(), strict=True)):
        while at >= 0 and owner[at] == c:
            owner[at], at, listed = -1, after[at], listed - 1
        if at >= 0 or listed:
            return False
    return max(owner, default=-1) < 0


def _links_hold(tables: Tables, fresh: Tables) -> bool:
    """A UE's listed links, and no others, follow from its primary one. No two are on one carrier."""
    ue, link, cell = tables["ue"], tables["link"], fresh["cell"]
    primary, listed, added = (
        link[ue["link"]],
        link[link["listed"]],
        link[link["secondary"] & (link["cell"] >= 0)],
    )
    reached, at = ue["listed"].astype(int), primary["sibling"]
    for _ in range(s.MOST_SECONDARIES):
        own = link["listed"][at] & link["secondary"][at] & (link["ue"][at] == np.arange(len(ue)))
        if not (own | (at < 0)).all():
            return False
        reached, at = reached + (at >= 0), np.where(at >= 0, link["sibling"][at], -1)
    layers = fresh["grid"]["layers"][cell["grid"][listed["cell"]]]
    carriers = added["ue"] * s.MOST_CARRIERS + cell["carrier"][added["cell"]]
    return bool(
        (at < 0).all()
        and (reached == np.bincount(listed["ue"], minlength=len(ue))).all()
        and (primary["listed"] == ue["listed"]).all()
        and (primary["cell"] == ue["booked_cell"])[ue["listed"]].all()
        and (ue["aggregated"] == (primary["sibling"] >= 0)).all()
        and (ue["listed"] | ~ue["aggregated"]).all()
        and (link["cell"] >= 0)[link["listed"] | link["active"] | (link["activation_ms"] != s.NEVER)].all()
        and (listed["activation_ms"] == s.NEVER).all()  # Or its timer would list it again.
        and ((listed["rank"] >= 1) & (listed["rank"] <= layers)).all()
        and len(np.unique(carriers)) == len(carriers)
    )


def _schedules_hold(tables: Tables, fresh: Tables) -> bool:
    """No timer can be set in the past again and again."""
    ue, now_ms = tables["ue"], tables["run"]["now_ms"][0]
    awake, static = ue[ue["phase"] != s.PARKED], fresh["group"]["movement"][ue["group"]] == s.STATIC
    devices = awake[awake["traffic"] == s.IOT]
    return bool(
        (awake["file_due_ms"] >= now_ms).all()
        and (awake["move_ms"] >= now_ms).all()
        and (devices["file_since_ms"] + IOT_SLICE_MS >= devices["file_due_ms"]).all()
        and (tables["cell"]["dormancy"] != s.LEAVING).all()
        and (ue["move_ms"][static] == s.NEVER).all()
        and (ue["own_bits"] <= ue["backlog_bits"]).all()
    )


def _blocks_hold(tables: Tables, fresh: Tables) -> bool:
    """Without TDD, those of one cell and slot each have groups of their own."""
    waiting = tables["cell"]["blocks"][:-1]
    if "block" not in tables:
        return not waiting.any()
    live = np.arange(s.MOST_GROUPS) < waiting[..., None]
    groups = tables["block"]["groups"].reshape(live.shape).astype(np.int64) * live
    used, grid = np.bitwise_or.reduce(groups, axis=2), fresh["grid"][["all_groups", "layers"]]
    band, layers = (grid[name][fresh["cell"]["grid"][:-1], None] for name in ("all_groups", "layers"))
    rank, fdd = (
        tables["block"]["rank"].reshape(live.shape),
        fresh["air"]["period"][fresh["cell"]["air"][:-1]] == 1,
    )
    return bool(
        groups[live].all()
        and (groups.sum(axis=2) == used)[fdd].all()
        and not (used & ~band).any()
        and ((rank >= 1) & (rank <= layers[..., None]))[live].all()
    )


def _flights_hold(tables: Tables, fresh: Tables) -> bool:
    """The blocks that still count wait in their links' cells, and hold just what their UEs have in flight."""
    ue, link = tables["ue"], tables["link"]
    if "block" not in tables:
        return not ue["in_flight_bits"].any()
    waiting = np.flatnonzero(np.arange(s.MOST_GROUPS) < tables["cell"]["blocks"][:-1, :, None])
    blocks, cell = tables["block"][waiting], waiting // (s.HARQ_SLOTS * s.MOST_GROUPS)
    if len(blocks) and not len(link):
        return False
    owners = link[blocks["link"]]
    counts = blocks["epoch"] == owners["epoch"]
    return bool(
        (owners["listed"] & (owners["cell"] == cell) & (blocks["attempts"] > 0))[counts].all()
        and (np.bincount(owners["ue"], blocks["bits"] * counts, len(ue)) == ue["in_flight_bits"]).all()
        and (ue["in_flight_bits"] <= ue["backlog_bits"]).all()
    )
