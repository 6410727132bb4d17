"""When each key of a scenario applies. One that does not is refused by the loader, or gets a note."""

from collections.abc import Iterator
from datetime import time
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from celltwin.common.errors import some
from celltwin.twin.geometry_notes import geometry_notes, propagation_notes
from celltwin.twin.inputs import SITES, TRACE
from celltwin.twin.power import radio_units
from celltwin.twin.replay import lacks_daily_shape, trace_of
from celltwin.twin.scenario import BAND_KEYS, EARTH_KEYS, Change, Scenario, SpecialEvent, UeGroup
from celltwin.twin.settings import PER_CARRIER, CellSettings, LiveSettings, Section
from celltwin.twin.spelling import Place
from celltwin.twin.units import format_span, parse_span_ms

if TYPE_CHECKING:
    from celltwin.twin.resolved import ResolvedScenario

_CARRIERS, _UES, _DURATION, _START = ("carriers",), ("ues",), ("duration",), ("start",)
_FIDELITY, _ZOOM, _ANTENNA = ("fidelity",), ("zoom_at",), ("antenna", "model")
_PROPAGATION, _DAYS = ("propagation", "model"), ("demand", "days")
_WALLS = ("propagation", "penetration_db")
_FTP_KEYS = "offered_mbps files_per_session file_sizes file_mb file_spread reading_times reading_s patience"
_FTP_KEYS += " trace_cell video_share video_mbps"
_BETWEEN_CARRIERS = (
    "a2_threshold_dbm a4_threshold_dbm a5_threshold1_dbm a5_threshold2_dbm imlb_load imlb_target_dbm "
    "reselection_priority"
)
_OF_AGGREGATION = "secondary_threshold_dbm a6_offset_db max_carriers activation_kb"
_NO_AGGREGATION = "no UE can aggregate carriers. ues.NAME.max_carriers lets a group do so"
_NO_TABLE = "network.sites names no site table"
_USUAL_WALLS_DB = 20  # What penetration_db is when it is not given, and what version 1 wrote out.
_NAMED_IN_A_NOTE, _NAMED_CELLS = 4, 8


class Idle(NamedTuple):
    """A key that has no effect."""

    place: Place
    reason: str
    causes: tuple[Place, ...]
    """The keys that make it so. If a later file or --set gives one of these, it is not refused."""
    mild: bool = False
    """It may just describe the network, so it is refused only where it is laid over its causes."""
    fatal: bool = False
    """To go on would do the opposite of what it says, so nothing excuses it."""

    @property
    def key(self) -> str:
        return ".".join(self.place)


class _Table:
    """A table of the scenario, and where it stands."""

    def __init__(self, section: Section, *place: str | int) -> None:
        self._section, self.place = section, tuple(map(str, place))

    def idle(self, keys: str, reason: str, *causes: str | Place, mild: bool = False) -> Iterator[Idle]:
        """Those of these keys that are not at their defaults. A cause given as a word is in this table."""
        fields = type(self._section).model_fields
        places = tuple((*self.place, cause) if isinstance(cause, str) else cause for cause in causes)
        for key in keys.split():
            name = key if key in fields else f"{key}_ms"
            usual = fields[name].default
            if getattr(self._section, name) != (usual if name == key else usual and parse_span_ms(usual)):
                yield Idle((*self.place, key), reason, places, mild)


def idle_keys(resolved: "ResolvedScenario") -> list[Idle]:
    """Each once, with the first reason that holds."""
    found: dict[Place, Idle] = {}
    of_cells = _network, _radio, _link, _air, _carriers, _energy, _settings, _sectors, _overridden
    for rules in (*of_cells, _groups, _demand, _times):
        for one in rules(resolved):
            if not any(one.place[:end] in found for end in range(1, len(one.place) + 1)):
                found[one.place] = one
    return list(found.values())


def notes_on(resolved: "ResolvedScenario") -> list[str]:
    keys: dict[str, list[str]] = {}
    for one in resolved.idle:
        keys.setdefault(one.reason, []).append(one.key)
    notes = []
    for reason, own in keys.items():
        more = f" and {len(own) - _NAMED_IN_A_NOTE} more" if len(own) > _NAMED_IN_A_NOTE else ""
        verb = "have" if len(own) > 1 else "has"
        notes.append(f"{', '.join(own[:_NAMED_IN_A_NOTE])}{more} {verb} no effect: {reason}.")
    for number, (change, planned) in enumerate(zip(resolved.scenario.changes, resolved.planned, strict=True)):
        others = (other for other in resolved.planned if other is not planned)
        daily_for_good = isinstance(change.at, time) and not change.duration_ms
        if daily_for_good and not any(other.values.keys() & planned.values.keys() for other in others):
            notes.append(
                f"changes.{number} comes daily and nothing undoes it, so it holds from the start. "
                "Give it a duration, or a date."
            )
    return [*notes, *geometry_notes(resolved), *propagation_notes(resolved), controlled_note(resolved)]


def controlled_note(resolved: "ResolvedScenario") -> str:
    names = [resolved.layout.cell_names[c] for c in resolved.controlled]
    note = f"T_min and T_std are over the controlled cells: {some(names, _NAMED_CELLS)}."
    if any(role.cells for role in resolved.roles.values()):
        return note
    return f"{note} That is just the first sector: roles.{next(iter(resolved.roles))}.cells chooses others."


def _network(resolved: "ResolvedScenario") -> Iterator[Idle]:
    network, layout = resolved.scenario.network, resolved.layout
    table = _Table(network, "network")
    if not isinstance(network.sites, str):
        yield from table.idle("area columns tdd_bands planned_walls_db", _NO_TABLE, "sites")
    if not isinstance(network.sites, int) and network.site_distance_m not in layout.spacing_m:
        yield from table.idle("site_distance_m", "the sites have places of their own", "sites", mild=True)
    if resolved.scenario.propagation.penetration_db is not None:
        yield from table.idle("planned_walls_db", "propagation.penetration_db is given", _WALLS)
    if network.height_m not in layout.height_m:
        yield from table.idle("height_m", "every site has a height of its own", "sites", mild=True)


def _radio(resolved: "ResolvedScenario") -> Iterator[Idle]:
    scenario = resolved.scenario
    antenna, model = _Table(scenario.antenna, "antenna"), scenario.antenna.model
    network = _Table(scenario.network, "network")
    reason = f'antenna.model is "{model}"'
    if model != "column":
        yield from antenna.idle("elements spacing_wavelengths", reason, "model")
    if model in ("2d", "isotropic"):
        yield from antenna.idle("vertical_beamwidth_deg max_vertical_attenuation_db", reason, "model")
        if scenario.propagation.model == "macro":
            flat = f'{reason}, and the "macro" path loss is that of one height'
            yield from network.idle("height_m", flat, _ANTENNA, _PROPAGATION, mild=True)
    if model == "isotropic":
        yield from antenna.idle("beamwidth_deg max_attenuation_db", reason, "model")
    yield from _propagation(scenario)


def _propagation(scenario: Scenario) -> Iterator[Idle]:
    model, table = scenario.propagation, _Table(scenario.propagation, "propagation")
    chosen = f'propagation.model is "{model.model}"'
    if model.has_buildings:
        keys = "shadowing_db shadowing_distance_m site_correlation"
        keys += " penetration_db" * (model.model == "uma" and model.penetration_db != _USUAL_WALLS_DB)
        yield from table.idle(keys, f'the "{model.model}" model has its own shadowing and walls', "model")
        if model.indoor_share == 0:
            keys = "upper_floors" + " penetration_db high_loss_share" * model.is_38901
            yield from table.idle(keys, "propagation.indoor_share is 0", "indoor_share", "model")
    else:
        yield from table.idle("indoor_share upper_floors", f"{chosen}, which has no buildings", "model")
        if not model.shadowing_db:
            reason, causes = "propagation.shadowing_db is 0", (("propagation", "shadowing_db"), _PROPAGATION)
            yield from table.idle("shadowing_distance_m site_correlation", reason, *causes)
            yield from _Table(scenario.network, "network").idle("terrain_seed", reason, *causes)
    if not model.is_38901:
        yield from table.idle("high_loss_share car_share", f"{chosen}, not one of TR 38.901's", "model")
        return
    if model.model == "38901_rma":
        reason = f"{chosen}, whose buildings have one floor and low loss"
        yield from table.idle("upper_floors high_loss_share", reason, "model")
    if model.indoor_share == 1:
        yield from table.idle("car_share", "propagation.indoor_share is 1", "indoor_share")
    if model.penetration_db is not None:
        yield from table.idle(
            "high_loss_share", "propagation.penetration_db sets every wall", "penetration_db"
        )


def _link(resolved: "ResolvedScenario") -> Iterator[Idle]:
    link = resolved.scenario.link
    table, scheduler = _Table(link, "link"), f'link.scheduler is "{link.scheduler}"'
    if link.scheduler != "proportional_fair":
        yield from table.idle("fairness_window", scheduler, "scheduler")
    if link.scheduler != "round_robin":
        yield from table.idle("round_robin_ues", scheduler, "scheduler")
    if not link.block_errors:
        yield from table.idle("target_bler max_transmissions", "link.block_errors is false", "block_errors")
    if not link.outer_loop:
        yield from table.idle("target_bler", "link.outer_loop is false", "outer_loop")
    if link.fixed_mcs is not None:
        yield from table.idle("target_bler", "link.fixed_mcs leaves nothing to adapt", "fixed_mcs")
    if link.cqi_model == "shannon_gap" and not any(band.air.nr for band in resolved.layout.bands):
        yield from table.idle("control_symbols", 'link.cqi_model is "shannon_gap"', "cqi_model")
    if not _has_traffic(resolved.scenario, "iot"):
        yield from table.idle("iot_priority", _no_traffic("iot"), _UES)


def _air(resolved: "ResolvedScenario") -> Iterator[Idle]:
    scenario, bands = resolved.scenario, resolved.layout.bands
    for key in ("antennas", "modulation"):
        if all(getattr(band.air, key) != getattr(scenario.link, key) for band in bands):
            yield from _Table(scenario.link, "link").idle(key, f"each carrier has its own {key}", _CARRIERS)
    for name, carrier in resolved.find_carriers(scenario.carriers, "carriers").items():
        if not (bands[carrier].air.nr and "S" in bands[carrier].air.pattern):
            table, reason = _Table(scenario.carriers[name], *_CARRIERS, name), "it is not NR with an S slot"
            yield from table.idle("special_slot_symbols", reason, "tdd", "technology", "frequency_mhz", SITES)
    if not _aggregates(resolved):
        keys = "activation_delay deactivation_timer release_margin_db"
        yield from _Table(scenario.rrc, "rrc").idle(keys, _NO_AGGREGATION, _UES, _CARRIERS, SITES)
    # What a phone can do is true of it on any network, so these are their own excuse.
    for name, group in scenario.ues.items():
        table = _Table(group, "ues", name)
        if not resolved.capabilities[name].secondaries:
            yield from table.idle(
                "max_carriers", "it has no two carriers to aggregate", "max_carriers", mild=True
            )
        if not any(band.air.nr for band in bands):
            yield from table.idle("nr_mode", "there is no NR carrier", "nr_mode", mild=True)


def _carriers(resolved: "ResolvedScenario") -> Iterator[Idle]:
    scenario, layout = resolved.scenario, resolved.layout
    if len(layout.carrier_names) == 1:
        keys = "higher_priority_dbm serving_low_dbm lower_priority_dbm t320"
        yield from _Table(scenario.rrc, "rrc").idle(keys, "there is one carrier", _CARRIERS, SITES, mild=True)
    if not layout.from_table:
        yield from _Table(scenario.network, "network").idle("retuned", _NO_TABLE, "sites")
    present, usual = resolved.find_carriers(scenario.carriers, "carriers"), Scenario().carriers
    for name, carrier in scenario.carriers.items():
        if carrier == usual.get(name):
            continue
        if name not in present:
            reason = f"{_only_carriers(resolved)}. sectors.NAME.carriers.{name} builds it"
            yield Idle((*_CARRIERS, name), reason, (SITES,), mild=True)
            continue
        plans = [layout.plans[c] for c in np.flatnonzero(layout.carrier == present[name]).tolist()]
        bands = {plan.widened_from or plan.band for plan in plans}
        for key in BAND_KEYS:
            own = sorted({getattr(band, key) for band in bands})
            if getattr(carrier, key) not in (None, *own):
                given = " and ".join(f"{mhz:g}" for mhz in own)
                reason = f"the site table gives {name} {given} MHz. To change that, give this key with --set"
                yield Idle((*_CARRIERS, name, key), reason, (SITES,), mild=True)


def _energy(resolved: "ResolvedScenario") -> Iterator[Idle]:
    energy, cause = resolved.scenario.energy, ("energy", "model")
    table, reason = _Table(energy, "energy"), f'energy.model is "{energy.model}"'
    if energy.model != "measured":
        yield from table.idle("symbol_saving", reason, cause)
    if energy.model != "38864":
        yield from table.idle("category", reason, cause)
    if energy.model == "earth":
        yield from table.idle("units", reason, cause)
        return
    instead = f'{reason}, whose watts are in energy.units. This is for energy.model = "earth"'
    yield from table.idle(" ".join(EARTH_KEYS), instead, cause)
    if energy.units:
        list(radio_units(resolved))  # Wrong names and watts stop here.
    for name, unit in energy.units.items() if energy.model == "38864" else ():
        keys = "sleep_w" + " idle_w" * (unit.full_w is not None)
        yield from _Table(unit, "energy", "units", name).idle(keys, f"{reason}, which takes full_w", cause)


def _settings(resolved: "ResolvedScenario") -> Iterator[Idle]:
    scenario, has_iot = resolved.scenario, _has_traffic(resolved.scenario, "iot")
    tables: dict[Place, LiveSettings] = {("settings",): scenario.settings}
    tables |= {("carriers", name): carrier for name, carrier in scenario.carriers.items()}
    tables |= {("cells", name): settings for name, settings in scenario.cells.items()}
    tables |= {("changes", str(number)): change for number, change in enumerate(scenario.changes)}
    for place, settings in tables.items():
        table = _Table(settings, *place)
        if scenario.antenna.model in ("2d", "isotropic"):
            yield from table.idle("tilt_deg", f'antenna.model is "{scenario.antenna.model}"', _ANTENNA)
        if len(resolved.layout.carrier_names) == 1:
            yield from table.idle(_BETWEEN_CARRIERS, "there is one carrier", _CARRIERS, SITES, mild=True)
        if not _aggregates(resolved):
            yield from table.idle(_OF_AGGREGATION, _NO_AGGREGATION, _UES, _CARRIERS, SITES)
        if not has_iot:
            yield from table.idle("iot_rate", _no_traffic("iot"), _UES)
        if isinstance(targets := settings.imlb_target_dbm, dict):
            for name in sorted(targets.keys() - resolved.find_carriers(targets, PER_CARRIER).keys()):
                yield Idle((*place, PER_CARRIER, name), _only_carriers(resolved), (SITES,), mild=True)


def _sectors(resolved: "ResolvedScenario") -> Iterator[Idle]:
    model = resolved.scenario.antenna.model
    for name, sector in resolved.scenario.sectors.items():
        table = _Table(sector, "sectors", name)
        if model in ("2d", "isotropic"):
            yield from table.idle("retilt_deg", f'antenna.model is "{model}"', _ANTENNA)
        if len(resolved.layout.carrier_names) == 1:
            yield from table.idle("camping", "there is one carrier", _CARRIERS, SITES)


def _overridden(resolved: "ResolvedScenario") -> Iterator[Idle]:
    """Settings that every one of their cells takes from somewhere else."""
    tables, usual = list(resolved.setting_tables()), CellSettings()
    giver = {name: np.full(len(values), -1) for name, values in resolved.values.items()}
    for number, (_, cells, values) in enumerate(tables):
        for name in values:
            giver[name][cells] = number
    for place, cells, values in tables:
        for key in dict.fromkeys(name.partition(".")[0] for name in values if place != SITES):
            names = [name for name in resolved.flat_names(key) if name in values]
            if any(values[name] in (getattr(usual, key), *resolved.values[name][cells]) for name in names):
                continue
            above = dict.fromkeys(tables[n][0] for name in names for n in np.unique(giver[name][cells]))
            first = "the site table" if SITES in above else ".".join(next(iter(above)))
            reason = f'each cell has its own {key}, as from {first}. cells."*".{key} would set it in all'
            causes = tuple(one if one == SITES else (*one, key) for one in above)
            yield Idle((*place, key), reason, causes, mild=True)


def _groups(resolved: "ResolvedScenario") -> Iterator[Idle]:
    for name, group in resolved.scenario.ues.items():
        table = _Table(group, "ues", name)
        if group.hotspots or group.route_m or group.positions_m:
            reason = "hotspots, route_m or positions_m place these UEs"
            yield from table.idle("sectors", reason, "hotspots", "route_m", "positions_m")
        if group.movement == "static":
            yield from table.idle("speed_mps", 'movement is "static"', "movement")
        if group.movement != "route":
            yield from table.idle("crowd_radius_m", 'movement is not "route"', "movement")
        if group.traffic != "ftp":
            yield from table.idle(_FTP_KEYS, 'traffic is not "ftp"', "traffic")
        if not group.video_share:
            yield from table.idle("video_mbps", "video_share is 0", "video_share")
        if group.max_carriers == 1:
            yield from table.idle("aggregating_share", "max_carriers is 1", "max_carriers")
        if group.file_sizes == "fixed":
            yield from table.idle("file_spread", 'file_sizes is "fixed"', "file_sizes")
        if group.files_per_session == 1:
            yield from table.idle("reading_times reading_s", "a session has one file", "files_per_session")
        yield from _bands(resolved, group, table)


def _bands(resolved: "ResolvedScenario", group: UeGroup, table: _Table) -> Iterator[Idle]:
    if not resolved.find_carriers(group.bands, "bands"):
        reason = f"{_only_carriers(resolved)}, so these UEs would use any band"
        yield from (one._replace(fatal=True) for one in table.idle("bands", reason))
    camped = {
        c for name, c in resolved.find_carriers(group.camping, "camping").items() if group.camping[name]
    }
    if not camped:
        yield from table.idle("camping", _only_carriers(resolved), SITES, _CARRIERS)
    elif not camped & resolved.capabilities[table.place[1]].partners.keys():
        reason = "none of its carriers is among those that the group's bands and nr_mode let it camp on"
        yield from table.idle("camping", reason, "bands", "nr_mode", SITES)


def _demand(resolved: "ResolvedScenario") -> Iterator[Idle]:
    demand, layout = resolved.scenario.demand, resolved.layout
    table = _Table(demand, "demand")
    if not _has_traffic(resolved.scenario, "ftp"):
        # A trace still gives the start, and a study names it anew to each worker, so it only gets a note.
        yield from table.idle("trace", _no_traffic("ftp"), "trace", mild=True)
        yield from table.idle(" ".join(type(demand).model_fields), _no_traffic("ftp"), _UES, mild=True)
    if not demand.trace:
        reason = "there is no trace. Give demand.trace or --trace"
        yield from table.idle("replay column days date_order normalise volumes_as_mbps", reason, "trace")
    elif demand.normalise:
        yield from table.idle("volumes_as_mbps", "demand.normalise is true", "normalise")
    elif demand.volumes_as_mbps and not trace_of(demand).is_volume:
        yield from table.idle("volumes_as_mbps", "the trace holds no volumes", "trace", "column")
    own_curve, varies = np.zeros(len(layout.sector_names), bool), False
    for number, area in enumerate(demand.areas):
        own_curve[layout.select_sectors(area.sectors, "demand.areas")] |= bool(
            area.pattern or area.trace_cell
        )
        varies |= area.pattern not in (None, "flat") and not area.trace_cell
        if area.trace_cell:
            reason = "the area follows its trace_cell"
            yield from _Table(area, "demand", "areas", number).idle("pattern", reason, "trace_cell")

    causes = ("trace", "replay", "pattern", "areas")
    if demand.trace:
        reason = "the trace replaces the pattern"
        # The trace is read only if the answer matters.
        if not ((demand.pattern != "flat" or demand.steady_share) and lacks_daily_shape(demand)):
            yield from table.idle("pattern" if varies else "pattern steady_share", reason, *causes)
    elif own_curve.all():
        reason = "every sector is in an area with a curve of its own"
        yield from table.idle("pattern" if varies else "pattern steady_share", reason, *causes)
    else:
        reason, varies = 'demand.pattern is "flat"', varies or demand.pattern != "flat"
        yield from table.idle("" if varies else "steady_share", reason, *causes)
    if not varies:
        yield from table.idle("noise seed" if demand.noise else "seed", reason, *causes)
    elif not demand.noise:
        yield from table.idle("seed", "demand.noise is 0", "noise")


def _times(resolved: "ResolvedScenario") -> Iterator[Idle]:
    scenario, top = resolved.scenario, _Table(resolved.scenario)
    lasts = f"the run lasts {format_span(scenario.duration_ms)}"
    if scenario.fidelity == "tti":
        yield from top.idle("zoom_at", 'fidelity is "tti" from the start', _FIDELITY)
    elif (scenario.zoom_at_ms or 0) >= scenario.duration_ms:
        yield from top.idle("zoom_at", lasts, _DURATION)
    if not logs_ttis(scenario):
        reason = 'no part of the run between those times has fidelity = "tti"'
        yield from _Table(scenario.output, "output").idle("ttis", reason, _FIDELITY, _ZOOM, _DURATION)

    timed: dict[Place, Change | SpecialEvent] = {
        ("changes", str(n)): c for n, c in enumerate(scenario.changes)
    }
    timed |= {("demand", "events", str(n)): event for n, event in enumerate(scenario.demand.events)}
    for place, one in timed.items():
        table, recorded = _Table(one, *place), isinstance(one, Change) and one.with_trace
        if recorded and scenario.demand.trace:
            if not resolved.calendar.in_trace(one):
                yield Idle(place, "the trace has no such date", (TRACE, _DAYS), mild=True)
            continue
        if not any(begin_ms < scenario.duration_ms for begin_ms, _ in resolved.calendar.spells(one)):
            if isinstance(one.at, int):
                yield Idle(place, lasts, (_DURATION,))
            else:
                reason = f"{lasts} from {resolved.calendar.start:%a %Y-%m-%d %H:%M}"
                # What comes daily or weekly is right for other runs, so it is its own excuse.
                causes = (place,) if isinstance(one.at, time) else (_DURATION, _START, TRACE, _DAYS)
                yield Idle(place, reason, causes, mild=isinstance(one.at, time))
        if not isinstance(one.at, time):
            yield from table.idle("weekdays", 'at is not a time of day, such as "02:00"', "at")
        if recorded:
            yield from table.idle("with_trace", "there is no trace", TRACE)


def logs_ttis(scenario: Scenario) -> bool:
    """False if `output.ttis` is given and would log nothing."""
    if not (window_ms := scenario.output.ttis):
        return True
    from_ms = 0 if scenario.fidelity == "tti" else scenario.zoom_at_ms
    return from_ms is not None and max(from_ms, window_ms[0]) < min(window_ms[1], scenario.duration_ms)


def _aggregates(resolved: "ResolvedScenario") -> bool:
    return any(one.secondaries for one in resolved.capabilities.values())


def _has_traffic(scenario: Scenario, kind: str) -> bool:
    return any(group.traffic == kind for group in scenario.ues.values())


def _no_traffic(kind: str) -> str:
    return f'no group of UEs has traffic = "{kind}"'


def _only_carriers(resolved: "ResolvedScenario") -> str:
    return f"the sites have only the carriers {', '.join(resolved.layout.carrier_names)}"
