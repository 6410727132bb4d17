"""Tilt as a live setting. The reference is always a twin that began with the tilt, on a map of its own."""

from pathlib import Path

import numpy as np
import pytest

from celltwin import lab
from celltwin.bridge import NetworkEnv, Task
from celltwin.bridge.local import open_local
from celltwin.common.errors import InputError
from celltwin.twin import Twin, radio_map, static_tables
from celltwin.twin.coverage import coverage_grid
from celltwin.twin.loader import load_scenario

STILL = {
    "duration": "20s",
    "fidelity": "flow",
    "network": {"sites": 7, "map_resolution_m": 25},
    "carriers": {
        "high": {"frequency_mhz": 2100, "bandwidth_mhz": 5},
        "low": {"frequency_mhz": 800, "bandwidth_mhz": 5},
    },
    "ues": {"all": {"per_sector": 6}, "listed": {"positions_m": [[90, 200]]}},
    "roles": {"balancer": {"period": "5s"}},
}
TILTS = {"S1-1-low": {"tilt_deg": 4.5}, "S2": {"tilt_deg": 0}}
CHANGES = [{"at": "2s", "cells": cells} | tilt for cells, tilt in TILTS.items()]


def afresh(overrides):
    radio_map._drawn.cache_clear()
    static_tables._KEPT.clear()
    return Twin(STILL, overrides)


def heard(twin):
    return twin.heard_cells(np.arange(len(twin.ues)))[["cell", "rsrp_dbm"]].tolist()


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"fidelity": "tti"},
        {"antenna.model": "column", "propagation.model": "uma"},
        {"network.sites": 91, "network.map_resolution_m": 40, "ues.all.per_sector": 1},
    ],
)
def test_a_change_acts_as_it_does_at_the_start(more):
    first, later = afresh(more | {"cells": TILTS}), afresh(more)
    before = later.snapshot(), heard(later)
    later.run(50)
    for cells, tilt in TILTS.items():
        later.set(cells, tilt)
    assert heard(later) == heard(first) != before[1]
    assert later.memory["reception"].tobytes() == first.memory["reception"].tobytes()
    assert later.cells["S1-1-low"].settings["tilt_deg"] == 4.5
    assert heard(Twin(later.scenario)) == before[1]
    later.restore(before[0])
    assert heard(later) == before[1]


def test_a_lone_ue_gains_what_the_pattern_says():
    """TR 36.814: 12 (angle off the beam / 10 degrees) squared, in dB."""
    site = [{"name": "A", "x_m": 0, "y_m": 0, "azimuths_deg": [0], "height_m": 31.5}]
    twin = Twin({"network": {"sites": site}, "ues": {"one": {"positions_m": [[0, 300]]}}})
    before_dbm, seen_deg = twin.ues[0].rsrp_dbm, np.degrees(np.arctan(30 / 300))
    twin.set("A", tilt_deg=seen_deg)
    assert twin.ues[0].rsrp_dbm - before_dbm == pytest.approx(12 * ((15 - seen_deg) / 10) ** 2, abs=1e-3)


def test_a_scheduled_change_outlives_fork_and_file(tmp_path):
    wanted, twin = heard(afresh({"cells": TILTS})), afresh({"changes": CHANGES})
    twin.run("3s")
    twin.save(tmp_path / "twin.npz")
    twins = [twin, twin.fork(), Twin.load(tmp_path / "twin.npz")]
    for one in twins:
        assert heard(one) == wanted
        one.run()
        assert one.ue_readings().tolist() == twin.ue_readings().tolist()


def test_older_snapshots_go_on_with_the_scenarios_tilts():
    lacking = Twin.load(Path(__file__).parents[1] / "formats/snapshot-2.npz")
    assert (lacking.memory["cell"]["tilt_deg"][:-1] == lacking.resolved.values["tilt_deg"]).all()


def test_coverage_follows_the_tilts_given():
    first, later = Twin(STILL, {"cells": TILTS}), Twin(STILL, {"changes": CHANGES})
    later.run("3s")
    level_mw, tilt_deg = radio_map.beams_of(later.layout, later.memory["cell"][:-1])
    wanted_dbm = coverage_grid(first.resolved, level_mw, 40).rsrp_dbm
    assert (coverage_grid(later.resolved, level_mw, 40, tilt_deg).rsrp_dbm == wanted_dbm).all()
    assert (coverage_grid(later.resolved, level_mw, 40).rsrp_dbm != wanted_dbm).any()


def test_a_focus_follows_the_schedule_and_refuses_the_rest():
    focus = {"focus": "S1-1"}
    first, later = afresh(focus | {"cells": TILTS}), afresh(focus | {"changes": CHANGES})
    border_m = first.memory["focus_distance_m"]
    assert (later.memory["focus_distance_m"] != border_m).any()
    later.run("3s")
    assert (later.memory["focus_distance_m"] == border_m).all()
    assert later.memory["reception"].tobytes() == first.memory["reception"].tobytes()
    for attempt in (
        lambda: later.set("S1-1", tilt_deg=3),
        lambda: open_local(later.scenario, settings=["tilt_deg"]),
        lambda: Twin(STILL, focus | {"roles.balancer.settings": "tilt_deg"}),
    ):
        with pytest.raises(InputError, match="tilt_deg would push users out of the focus"):
            attempt()


def test_a_controller_gets_it_only_if_it_or_its_role_names_it():
    def offered(listed, **hello):
        return list(open_local(load_scenario(STILL, listed), **hello).observe().network.settings)

    assert "tilt_deg" not in offered({})
    assert offered({}, settings=["tilt_deg"]) == ["tilt_deg"]
    assert offered({"roles.balancer.settings": ["on", "tilt_deg"]}) == ["on", "tilt_deg"]
    with pytest.raises(InputError, match="may not set tilt_deg"):
        offered({"roles.balancer.settings": "on"}, settings=["tilt_deg"])


def test_an_environment_and_tune_move_it(tmp_path):
    env = NetworkEnv(STILL, Task(["prb_utilisation"], {"tilt_deg": (2, 16)}, ["throughput"]))
    rewards = []
    for end in (-1, 1):
        env.reset(seed=1)
        rewards.append(env.step(np.full(2, end, np.float32))[1])
    assert rewards[0] != rewards[1]
    tuned = lab.tune(STILL, out=tmp_path / "tuned", settings=["tilt_deg=2:12"], runs=12, seeds=2, jobs=0)
    assert set(tuned.candidate["parameter"]) == {"tilt_deg"} and tuned.candidate["new"].between(2, 12).all()


def test_bad_tilts_are_refused():
    with pytest.raises(InputError, match="tilt_deg of S1-1-low must be a number from -30 to 90"):
        Twin(STILL).set("S1-1-low", tilt_deg=91)
    with pytest.raises(InputError, match=r"changes\.0\.tilt_deg has no effect"):
        Twin(STILL | {"antenna": {"model": "2d"}}, {"changes": CHANGES})
