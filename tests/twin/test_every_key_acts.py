"""Every key moves a result where it applies, and is refused elsewhere. A new key needs a case here."""

import json
import re
import tomllib
from functools import cache
from typing import get_args, get_origin

import pandas as pd
import pytest

from celltwin import lab
from celltwin.common.errors import InputError
from celltwin.controllers.catalogue import make_controllers
from celltwin.twin.loader import dump_scenario, load_scenario
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.settings import SETTINGS, Section

BASE = {
    "duration": "8s",
    "network": {"sites": 1, "map_resolution_m": 20},
    "carriers": {
        "high": {"frequency_mhz": 2100, "bandwidth_mhz": 5},
        "low": {"frequency_mhz": 800, "bandwidth_mhz": 5},
    },
    "rrc": {"inactivity_timer": "300ms", "reselection_time": "200ms"},
    "ues": {"a": {"count": 24, "movement": "random", "speed_mps": 60, "offered_mbps": 1, "file_mb": 0.08}},
    "output": {"interval": "2s"},
}
FILES = {
    "sites.csv": "cell,site,x_m,y_m,azimuth,other\na,P,0,0,0,90\nb,Q,0,400,180,270\n",
    "trace.csv": "time,demand,other\n"
    + "".join(
        f"0{day}/03/2025 {hour:02}:00,{day + hour},{30 - hour}\n" for day in (3, 4) for hour in range(24)
    ),
    "low.csv": "cell,site,x_m,y_m,band,frequency_mhz,bandwidth_mhz\na,P,0,0,low,800,5\n",
    "tdd.csv": "cell,site,x_m,y_m,band,frequency_mhz,bandwidth_mhz\na,P,0,0,B40,2350,20\nb,P,0,0,low,800,5\n",
    "wide.csv": "cell,site,x_m,y_m,band,frequency_mhz,bandwidth_mhz\na,P,0,0,low,800,10\n",
    "volumes.csv": "time,dl_volume_mb\n2025-03-03 00:00,9\n2025-03-03 00:01,8\n2025-03-03 00:02,7\n",
    "cells.csv": "time,cell,demand\n"
    + "".join(f"2025-03-03 0{hour}:00,{cell},{n}\n" for hour in range(4) for cell, n in (("x", 1), ("y", 5))),
}

# Scenarios in which some keys apply, as overrides of BASE. "@" is the folder of FILES.
TABLE = {"network.sites": "@/sites.csv"}
LISTED = {"network.sites": [{"name": "A", "x_m": 0, "y_m": 0}, {"name": "B", "x_m": 300, "y_m": 0}]}
TRACE = {"demand.trace": "@/trace.csv", "demand.column": "demand", "demand.date_order": "dmy"}
PATTERN = {"demand.pattern": "office", "start": "2024-03-04T11:00:00"}
FLOW = {"fidelity": "flow"}
UMA = {"propagation.model": "uma"}
TR_38901 = {"propagation.model": "38901_uma"}
WEAK = {"propagation.penetration_db": 55}
FAILING = {"rrc.q_out_db": 3, "rrc.q_in_db": 4, "rrc.t310": "200ms"}
RANKED = {"carriers.high.reselection_priority": 6} | WEAK
STEERED = {"settings.imlb_load": 0, "settings.imlb_target_dbm": -140}
MEASURING = {"settings.a2_threshold_dbm": -44}
BETWEEN = {"settings.a5_threshold1_dbm": -44, "settings.a5_threshold2_dbm": -140}
IOT = {"ues.iot": {"count": 6, "traffic": "iot"}}
CA = {"ues.a.max_carriers": 2}
NR = {"carriers.low.technology": "nr", "ues.a.camping": {"low": 1}}
STATIC = {"ues.a.movement": False, "ues.a.speed_mps": False}
HOTSPOTS = {"ues.a.hotspots": [{"x_m": 100, "y_m": 50}, {"x_m": -100, "y_m": 50}]}
ROUTE = {"ues.a.movement": "route", "ues.a.route_m": [[-200, 50], [200, 50]]}
AREA = {"demand.areas": [{"sectors": "S1-1", "scale": 2}]} | STATIC
EVENT = {"demand.events": [{"at": "00:00", "duration": "4s", "factor": 3}]} | STATIC
CHANGE = {"changes": [{"at": "00:00:01", "duration": "3s", "cells": "S1-1", "tx_power_dbm": 20}]}
EARTH, UNIT = {"energy.model": "earth"}, {"energy.units.a": {"cells": "low", "full_w": 500}}
ROLE = {"roles.balancer.period": "2s", "controllers": "mlb", "demand.scale": 3}


def without(context, key):
    return {name: value for name, value in context.items() if name != key}


CELL_SETTINGS = {
    "a2_threshold_dbm": (-44, BETWEEN),
    "a4_threshold_dbm": (-140, MEASURING),
    "a5_threshold1_dbm": (-44, MEASURING),
    "a5_threshold2_dbm": (-44, MEASURING | {"settings.a5_threshold1_dbm": -44}),
    "imlb_load": (0, without(STEERED, "settings.imlb_load")),
    "imlb_target_dbm": (-140, without(STEERED, "settings.imlb_target_dbm")),
    "reselection_priority": (0, {"carriers.high.reselection_priority": 3}),
    "a3_offset_db": (12,),
    "hysteresis_db": (10,),
    "time_to_trigger_ms": (0,),
    "cell_offset_db": (-20, {"cells.S1-1-high.cell_offset_db": 1}),
    "tx_power_dbm": (10,),
    "on": (False,),
    "sleep": (True,),
    "iot_rate": (0.5, IOT),
    "tilt_deg": (3,),
    "secondary_threshold_dbm": (-44, CA | {"ues.a.camping": {"high": 1}}),
    "a6_offset_db": (-15, CA),
    "max_carriers": (1, CA),
    "activation_kb": (1000, CA),
    "quality_offset_db": (-10,),
    "overhead": (0.5,),
    "peak_rate_mbps": (1,),
    "throughput_factor": (2,),
}
# The key, its new value, and what it needs. In a key, `a` stands for any name and 0 for any number.
CASES = {
    "seed": (2,),
    "start": ("2024-03-04T03:00:00", PATTERN),
    "duration": ("6s",),
    "warm_up": ("4s",),
    "fidelity": ("flow",),
    "zoom_at": ("4s", FLOW),
    "focus": ("S1-1", FLOW),
    "training_window": ("1s", {"roles.balancer.period": "2s"}),
    "controllers": ("mlb", without(ROLE, "controllers")),
    "network.sites": (7,),
    "network.area": ([-50, -50, 50, 50], TABLE),
    "network.columns": ({"azimuth_deg": "other"}, TABLE),
    "network.site_distance_m": (900,),
    "network.wrap_around": (False, {"network.sites": 7}),
    "network.height_m": (12,),
    "network.terrain_seed": (2,),
    "network.map_resolution_m": (40,),
    "network.sites.0.name": ("C", LISTED),
    "network.sites.0.x_m": (-90, LISTED),
    "network.sites.0.y_m": (90, LISTED),
    "network.sites.0.height_m": (12, LISTED),
    "network.sites.0.azimuths_deg": ([0, 120, 240], LISTED),
    "network.sites.0.carriers": ("low", LISTED),
    "carriers.low.frequency_mhz": (2600,),
    "carriers.low.bandwidth_mhz": (10,),
    "carriers.low.technology": ("nr",),
    "carriers.low.subcarrier_spacing_khz": (30, NR),
    "carriers.low.tdd": ("DSUUU",),
    "carriers.low.special_slot_symbols": (6, NR | {"carriers.low.tdd": True}),
    "carriers.low.antennas": ("4x4",),
    "carriers.low.modulation": ("256qam",),
    "carriers.low.beam_gain_db": (10,),
    "carriers.low.new": (True, {"carriers.high.reselection_priority": 6}),
    "sectors.S1.carriers": ({"low": 10},),
    "sectors.S1.retilt_deg": (-5,),
    "sectors.S1.split": (True,),
    "sectors.S1.camping": ({"high": 1},),
    "network.tdd_bands": (False, {"network.sites": "@/tdd.csv", "carriers.high": False}),
    "link.modulation": ("256qam",),
    "rrc.activation_delay": ("0s", CA),
    "rrc.deactivation_timer": ("0s", CA),
    "rrc.release_margin_db": (30, CA | {"settings.secondary_threshold_dbm": -85}),
    "ues.a.max_carriers": (2,),
    "ues.a.aggregating_share": (0.5, CA),
    "ues.a.hourly_offset_db": ([-10] + [0] * 23,),
    "ues.a.video_share": (1,),
    "ues.a.video_mbps": (50, {"ues.a.video_share": 1}),
    "ues.a.trace_cell": ("y", {"demand.trace": "@/cells.csv"}),
    "network.planned_walls_db": (50, TABLE),
    "ues.a.nr_mode": ("none", {"carriers.low.technology": "nr"}),
    "antenna.model": ("2d",),
    "antenna.gain_dbi": (0,),
    "antenna.beamwidth_deg": (120,),
    "antenna.vertical_beamwidth_deg": (30,),
    "antenna.max_attenuation_db": (10,),
    "antenna.max_vertical_attenuation_db": (2,),
    "antenna.elements": (2, {"antenna.model": "column"}),
    "antenna.spacing_wavelengths": (0.8, {"antenna.model": "column"}),
    "propagation.model": ("uma",),
    "propagation.penetration_db": (50,),
    "propagation.shadowing_db": (0,),
    "propagation.shadowing_distance_m": (10,),
    "propagation.site_correlation": (1, LISTED),
    "propagation.indoor_share": (0, UMA),
    "propagation.upper_floors": (False, TR_38901),
    "propagation.high_loss_share": (1, TR_38901),
    "propagation.car_share": (1, TR_38901),
    "link.scheduler": ("best_cqi",),
    "link.fairness_window": ("5ms",),
    "link.round_robin_ues": (1, {"link.scheduler": "round_robin"}),
    "link.iot_priority": ("leftover", IOT | {"settings.iot_rate": 1}),
    "link.antennas": ("1x1",),
    "link.fading": ("none",),
    "link.noise_figure_db": (30,),
    "link.control_symbols": (3,),
    "link.idle_interference": (1,),
    "link.cqi_period": ("80ms",),
    "link.cqi_delay": ("14ms",),
    "link.subband_cqi": (False,),
    "link.cqi_model": ("shannon_gap",),
    "link.block_errors": (False,),
    "link.outer_loop": (False,),
    "link.target_bler": (0.4,),
    "link.max_transmissions": (1,),
    "link.fixed_mcs": (3,),
    "link.usable_groups": (4,),
    "rrc.setup_delay": ("10ms",),
    "rrc.inactivity_timer": ("2s",),
    "rrc.filter_coefficient": (12,),
    "rrc.handover_preparation": ("300ms",),
    "rrc.handover_interruption": ("300ms",),
    "rrc.ping_pong_window": ("0s", {"settings.a3_offset_db": -10}),
    "rrc.q_out_db": (3, without(FAILING, "rrc.q_out_db")),
    "rrc.q_in_db": (25, FAILING | {"rrc.t310": "1s", "rrc.inactivity_timer": "9s"}),
    "rrc.t310": ("0s", FAILING),
    "rrc.reestablishment": ("1s", FAILING),
    "rrc.min_rsrp_dbm": (-80,),
    "rrc.reselection_hysteresis_db": (20,),
    "rrc.reselection_time": ("3s",),
    "rrc.higher_priority_dbm": (-140, RANKED),
    "rrc.serving_low_dbm": (-44, RANKED),
    "rrc.lower_priority_dbm": (-44, RANKED),
    "rrc.t320": ("100ms", STEERED | {"carriers.low.reselection_priority": 6}),
    "energy.model": (38864,),
    "energy.wake_up": ("1s", {"changes": [{"at": "1s", "duration": "1s", "cells": "low", "sleep": True}]}),
    "energy.symbol_saving": (True,),
    "energy.category": (1, {"energy.model": "38864"}),
    "energy.units.a.cells": ("high", UNIT),
    "energy.units.a.shared": (True, {"energy.units.a.cells": "*"}),
    "energy.units.a.full_w": (900, UNIT),
    "energy.units.a.idle_w": (300, UNIT),
    "energy.units.a.sleep_w": (10, UNIT | {"cells.S1-1.on": False}),
    "energy.units.a.at_dbm": (40, UNIT),
    "energy.idle_w": (10, EARTH),
    "energy.slope": (1, EARTH),
    "energy.sleep_w": (10, EARTH | {"cells.S1-1.on": False}),
    "ues.a.per_sector": (5, {"ues.a.count": False, "ues.a.per_sector": 4}),
    "ues.a.sectors": ("S1-1",),
    "ues.a.count": (20,),
    "ues.a.positions_m": ([[200, 9]], STATIC | {"ues.a.count": False, "ues.a.positions_m": [[50, 50]]}),
    "ues.a.hotspots.0.x_m": (200, HOTSPOTS),
    "ues.a.hotspots.0.y_m": (200, HOTSPOTS),
    "ues.a.hotspots.0.radius_m": (200, HOTSPOTS),
    "ues.a.hotspots.0.weight": (5, HOTSPOTS),
    "ues.a.movement": ("random", STATIC),
    "ues.a.speed_mps": (5,),
    "ues.a.route_m": ([[0, 100], [0, -200]], ROUTE),
    "ues.a.crowd_radius_m": (150, ROUTE),
    "ues.a.bands": ("high",),
    "ues.a.camping": ({"high": 1},),
    "ues.a.quality_offset_db": (-10,),
    "ues.a.traffic": ("full_buffer", {"ues.a.offered_mbps": False, "ues.a.file_mb": False}),
    "ues.a.offered_mbps": (2,),
    "ues.a.files_per_session": (1,),
    "ues.a.file_sizes": ("pareto",),
    "ues.a.file_mb": (0.3,),
    "ues.a.file_spread": (0.1, {"ues.a.file_sizes": "lognormal"}),
    "ues.a.reading_times": ("fixed",),
    "ues.a.reading_s": (1,),
    "ues.a.patience": ("50ms",),
    "demand.pattern": ("mall", PATTERN),
    "demand.steady_share": (0.5, {"demand.pattern": "office"}),
    "demand.noise": (0.5, PATTERN),
    "demand.seed": (2, PATTERN),
    "demand.trace": ("@/cells.csv", TRACE),
    "demand.replay": ("plain", TRACE | {"start": "2025-03-10"}),
    "demand.column": ("other", TRACE),
    "demand.days": ("2025-03-04", TRACE),
    "demand.date_order": ("mdy", TRACE | {"start": "2025-03-04"}),
    "demand.normalise": (False, TRACE),
    "demand.volumes_as_mbps": (True, {"demand.trace": "@/volumes.csv", "demand.normalise": False}),
    "network.retuned": ("low.bandwidth_mhz", {"network.sites": "@/wide.csv", "carriers.high": False}),
    "demand.scale": (2,),
    "demand.areas.0.sectors": ("S1-2", AREA),
    "demand.areas.0.pattern": ("office", AREA),
    "demand.areas.0.trace_cell": ("x", AREA | {"demand.trace": "@/cells.csv"}),
    "demand.areas.0.scale": (0, AREA),
    "demand.events.0.at": ("3s", EVENT),
    "demand.events.0.weekdays": (
        "mon",
        EVENT | {"demand.events.0.weekdays": "sun"},
    ),
    "demand.events.0.duration": ("8s", EVENT),
    "demand.events.0.factor": (0, EVENT),
    "demand.events.0.sectors": ("S1-1", EVENT),
    "roles.balancer.cells": ("S1-2", ROLE),
    "roles.balancer.period": ("4s", ROLE),
    "roles.balancer.delay": ("1s", ROLE),
    "changes.0.at": ("4s", CHANGE),
    "changes.0.weekdays": ("mon", CHANGE | {"changes.0.weekdays": "sun"}),
    "changes.0.duration": ("5s", CHANGE),
    "changes.0.cells": ("S1-2", CHANGE),
    "changes.0.with_trace": (
        True,
        CHANGE
        | TRACE
        | {"changes.0.at": "2025-03-03T00:00:01", "start": "2025-03-10", "unused": "changes.0"},
    ),
    "output.interval": ("4s",),
    "output.skip": ("4s",),
    "output.throughput": ("without_last_tti",),
    "output.downloads": (True,),
    "output.events": (True,),
    "output.ttis": (["1s", "2s"],),
}
for name, (value, *context) in CELL_SETTINGS.items():
    CASES |= {f"{table}.{name}": (value, *context) for table in ("settings", "carriers.low", "cells.low")}
    if name in SETTINGS:
        change = {"changes": [{"at": "1s", "cells": "low", "tx_power_dbm": 46}]}
        CASES[f"changes.0.{name}"] = (value, change | dict(*context))

NOT_OF_THE_NETWORK = {
    # These say how the file is read, or what is said of a run.
    *("version", "description", "caveats", "unused", "inputs.a.sha256", "inputs.a.was_at", "needs_setup"),
    # These say what a controller may do and what follows its loss, which tests/bridge covers.
    *("roles.balancer.settings", "roles.balancer.on_loss", "roles.balancer.required"),
    # These act on studies and not on a run, which test_plausible.py and tests/lab cover.
    *("fit.twins", "fit.unexplained", "fit.assumed", "fit.guessed_mhz", "fit.instead_mhz"),
}
ONE_CARRIER = {"carriers.high": False}
TWO_D, NO_SHADOWS = {"antenna.model": "2d"}, {"propagation.shadowing_db": 0}
NO_FILES = {"ues.a.traffic": "full_buffer", "ues.a.offered_mbps": False, "ues.a.file_mb": False}
# Keys of CASES, and a scenario in which they do not apply.
IDLE = [
    ("network.area network.columns antenna.elements propagation.indoor_share link.round_robin_ues", {}),
    ("link.iot_priority settings.iot_rate ues.a.crowd_radius_m ues.a.file_spread zoom_at", {}),
    ("demand.replay demand.column demand.days demand.date_order demand.normalise", {}),
    ("demand.steady_share demand.noise demand.seed", {}),
    ("network.tdd_bands carriers.low.special_slot_symbols rrc.activation_delay settings.activation_kb", {}),
    ("link.antennas", {"carriers.low.antennas": "2x2", "carriers.high.antennas": "1x2"}),
    ("energy.symbol_saving energy.category", EARTH),
    ("energy.idle_w energy.slope energy.units.a.idle_w", UNIT | {"energy.model": "38864"}),
    ("network.site_distance_m", LISTED),
    ("network.height_m", {"network.sites": [{"name": "A", "x_m": 0, "y_m": 0, "height_m": 20}]}),
    ("antenna.vertical_beamwidth_deg antenna.max_vertical_attenuation_db", TWO_D),
    (
        "settings.tilt_deg network.height_m",
        TWO_D,
    ),
    ("antenna.beamwidth_deg antenna.max_attenuation_db cells.low.tilt_deg", {"antenna.model": "isotropic"}),
    ("propagation.penetration_db propagation.shadowing_db propagation.shadowing_distance_m", UMA),
    ("propagation.site_correlation propagation.high_loss_share propagation.car_share", UMA),
    ("antenna.spacing_wavelengths propagation.high_loss_share propagation.car_share", {}),
    ("propagation.shadowing_db propagation.shadowing_distance_m propagation.site_correlation", TR_38901),
    ("propagation.high_loss_share propagation.upper_floors", {"propagation.model": "38901_rma"}),
    ("propagation.high_loss_share", TR_38901 | {"propagation.penetration_db": 20}),
    ("propagation.high_loss_share propagation.penetration_db", TR_38901 | {"propagation.indoor_share": 0}),
    ("propagation.upper_floors", {}),
    ("propagation.upper_floors", UMA | {"propagation.indoor_share": 0}),
    ("propagation.car_share", TR_38901 | {"propagation.indoor_share": 1}),
    ("propagation.shadowing_distance_m propagation.site_correlation network.terrain_seed", NO_SHADOWS),
    ("link.fairness_window", {"link.scheduler": "round_robin"}),
    ("link.target_bler link.max_transmissions", {"link.block_errors": False}),
    ("link.target_bler", {"link.outer_loop": False}),
    ("link.target_bler", {"link.fixed_mcs": 9}),
    ("link.control_symbols", {"link.cqi_model": "shannon_gap"}),
    ("rrc.higher_priority_dbm rrc.serving_low_dbm rrc.lower_priority_dbm rrc.t320", ONE_CARRIER),
    ("settings.a2_threshold_dbm settings.a4_threshold_dbm settings.a5_threshold1_dbm", ONE_CARRIER),
    ("settings.imlb_load settings.imlb_target_dbm cells.low.reselection_priority", ONE_CARRIER),
    ("settings.tx_power_dbm", {"carriers.low.tx_power_dbm": 40, "carriers.high.tx_power_dbm": 43}),
    ("carriers.low.tilt_deg", {"cells.S1.tilt_deg": 9}),
    ("network.retuned demand.volumes_as_mbps", {}),
    ("ues.a.camping", {"network.sites": "@/low.csv", "unused": "carriers.high"}),
    ("ues.a.camping", {"ues.a.bands": "low"}),
    ("ues.a.sectors", HOTSPOTS),
    ("ues.a.speed_mps", STATIC),
    ("ues.a.files_per_session ues.a.file_sizes ues.a.file_mb ues.a.patience demand.scale", NO_FILES),
    ("ues.a.reading_times ues.a.reading_s", {"ues.a.files_per_session": 1}),
    ("demand.pattern demand.steady_share demand.noise", TRACE),
    ("demand.pattern", {"demand.areas": [{"sectors": "*", "pattern": "office"}]}),
    ("demand.seed", PATTERN | {"demand.noise": 0}),
    ("zoom_at", FLOW | {"duration": "3s"}),
    ("changes.0.weekdays", CHANGE | {"changes.0.at": "1s"}),
]
NAMES = {"sectors": "S1", "carriers": "low", "cells": "low", "roles": "balancer"}


def keys_of(annotation, place=""):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        for name, field in annotation.model_fields.items():
            key = f"{place}{field.alias or name}"
            yield from list(keys_of(field.annotation, f"{key}.")) or [key]
    else:
        step = {dict: f"{NAMES.get(place[:-1], 'a')}.", list: "0."}.get(get_origin(annotation), "")
        for argument in get_args(annotation):
            yield from keys_of(argument, place + step)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return lambda overrides, base=BASE: load_scenario(
        base, json.loads(json.dumps(overrides).replace("@", folder.as_posix()))
    )


@pytest.fixture(scope="module")
def results(load):
    @cache
    def of(overrides):
        scenario = load(json.loads(overrides))
        run = lab.run(scenario, [one for name in scenario.controllers for one in make_controllers(name)])
        # Without their times and names, which would differ even if nothing else did.
        tables = [run.cells.drop(columns=["time", "cell"]), pd.DataFrame([run.kpis])]
        logs = [
            len(getattr(run, name))
            for name in ("events", "downloads", "ttis")
            if scenario.output.model_dump()[name]
        ]
        return [table.to_csv() for table in tables] + logs, [
            one.key for one in resolve_scenario(scenario).idle
        ]

    return lambda overrides: of(json.dumps(overrides))


def test_each_key_has_a_case():
    assert {"network.sites", *keys_of(Scenario)} == CASES.keys() | NOT_OF_THE_NETWORK


@pytest.mark.parametrize("key", CASES)
def test_the_key_moves_a_result(results, key):
    value, *context = CASES[key]
    (before, _), (after, idle) = results(dict(*context)), results(dict(*context) | {key: value})
    assert not idle and after != before


@pytest.mark.parametrize(
    ("key", "context"), [(key, context) for keys, context in IDLE for key in keys.split()]
)
def test_where_it_does_not_apply_it_is_refused_and_would_move_nothing(load, results, key, context):
    with pytest.raises(InputError, match=f"--set: {re.escape(key)} has no effect: "):
        load({key: CASES[key][0]}, load(context))
    kept = {key: CASES[key][0], "unused": [key, *load(context).unused]}
    assert results(context | kept)[0] == results(context)[0]


LATE = {"changes": [{"at": "2h", "cells": "S1", "on": False}], "duration": "3h"}
MATCH = {"demand.events": [{"at": "2024-03-04T01:00:00", "duration": "1h", "factor": 2}], "duration": "3h"}


@pytest.mark.parametrize(
    ("earlier", "later", "note"),
    [
        (LATE, {"duration": "1min"}, "changes.0 has no effect: the run lasts 1min."),
        (
            MATCH,
            {"start": "2024-03-05"},
            "demand.events.0 has no effect: the run lasts 3h from Tue 2024-03-05",
        ),
        (FLOW | {"zoom_at": "4s"}, {"duration": "4s"}, "zoom_at has no effect: the run lasts 4s."),
        ({"output.ttis": ["1s", "2s"]}, FLOW, "output.ttis has no effect"),
        (PATTERN | {"demand.noise": 0.2}, TRACE, "demand.pattern, demand.noise have no effect: the trace"),
        (
            {},
            {"network.sites": "@/low.csv"},
            "carriers.high has no effect: the sites have only the carriers low",
        ),
    ],
)
def test_a_key_that_a_later_layer_voids_gets_a_note_and_is_kept(load, earlier, later, note):
    voided = load(later, load(earlier))
    again = load_scenario(tomllib.loads(dump_scenario(voided)))
    assert again == voided and any(note in one for one in resolve_scenario(again).notes)
    assert not resolve_scenario(load(earlier)).idle


def test_a_voided_change_returns_with_a_longer_run_and_is_refused_if_given_anew(load):
    short = load({"duration": "1min"}, load(LATE))
    assert [at_ms for at_ms, *_ in resolve_scenario(load({"duration": "3h"}, short)).changes] == [7_200_000]
    for base, overrides in ((short, {"changes.0.at": "90s"}), (BASE, LATE | {"duration": "2h"})):
        with pytest.raises(InputError, match=r"changes\.0 has no effect: the run lasts"):
            load(overrides, base)


def test_a_file_is_refused_for_its_own_idle_key_unless_it_is_of_version_1():
    raw = BASE | {"demand": {"days": ["2025-03-03"]}}
    with pytest.raises(InputError, match=r"demand\.days has no effect: there is no trace"):
        load_scenario(raw)
    old = load_scenario(raw | {"version": 1})
    assert (
        resolve_scenario(load_scenario(tomllib.loads(dump_scenario(old)))).notes[0].startswith("demand.days")
    )


def test_no_later_layer_gives_a_group_bands_that_it_lacks(load):
    with pytest.raises(
        InputError, match=r"ues\.a\.bands has no effect: the sites have only the carriers low"
    ):
        load({"network.sites": "@/low.csv"}, load({"ues.a.bands": "high"}))
