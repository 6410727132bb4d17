"""Sleep is no outage: UEs leave first, and a cell that a UE needs is awake."""

import random

import numpy as np
import pytest

from celltwin import lab
from celltwin.bridge import Controller
from celltwin.bridge.env import NetworkEnv
from celltwin.bridge.task import Task
from celltwin.common.errors import InputError
from celltwin.twin import Log, Meter, Twin
from celltwin.twin.state_checks import check_state

BOTH = pytest.mark.parametrize("fidelity", ["tti", "flow"])
MAST = {"name": "A", "x_m": 0, "y_m": 0, "azimuths_deg": [0]}
ONE_MAST = {
    "duration": "10min",
    "fidelity": "flow",
    "network": {"sites": [MAST]},
    "antenna": {"model": "isotropic"},
    "propagation": {"shadowing_db": 0},
    "carriers": {
        "high": {"frequency_mhz": 2100, "bandwidth_mhz": 5, "reselection_priority": 5},
        "low": {"frequency_mhz": 800, "bandwidth_mhz": 5},
    },
    "ues": {"a": {"positions_m": [[0, 100], [150, 0]], "traffic": "full_buffer"}},
}


def counters_until(twin, until):
    meter = Meter(twin, np.arange(len(twin.cells)))
    twin.run(until)
    return dict(zip(meter.counters, meter.read(0.0), strict=True))


@BOTH
def test_ues_leave_a_sleeper_with_no_failure_and_no_bit_lost(small, fidelity):
    calm = {"fidelity": fidelity, "ues.driving": False, "ues.still.max_carriers": 2, "demand.scale": 2}
    twin = Twin(small, calm | {"rrc.inactivity_timer": "500ms", "propagation.shadowing_db": 0})
    twin.run("10s")
    outage, log = twin.fork(), Log(twin, events=True)
    twin.set("high", sleep=1)
    failures = Meter(outage, np.arange(6), ["link_failures"])
    outage.set("high", on=0)
    outage.run("15s")
    high, seen = twin.layout.select("high"), counters_until(twin, "15s")
    assert not seen["link_failures"].any() and failures.read().any()
    assert (seen["asleep"][high] > 0.98).all() and seen["asleep"] + seen["on_share"] == pytest.approx(1)
    events = log.take()["events"].to_pandas().query("detail == 'sleep'")
    assert set(events["event"]) == {"handover", "reselection", "secondary_released"}
    assert all(ue.cell.carrier == "low" and not ue.secondary_cells for ue in twin.ues)
    ues = twin.ue_readings()
    assert (ues["offered_bits"] == ues["delivered_bits"] + ues["queued_bits"]).all()


@BOTH
def test_a_neighbour_on_the_same_carrier_takes_a_ue_that_the_sleeper_would_drown(fidelity):
    sites = [MAST, MAST | {"name": "B", "y_m": 900}]
    twin = Twin(ONE_MAST, {"fidelity": fidelity, "network.sites": sites, "carriers.high": False})
    twin.run("1s")
    assert all(ue.sinr_db > 20 for ue in twin.ues)
    twin.set("A", sleep=1)
    seen = counters_until(twin, "4s")
    assert seen["handovers"].tolist() == [2, 0] and not seen["link_failures"].any()


@pytest.mark.parametrize(("energy", "wake_ms"), [({}, 3000), ({"model": "38864"}, 10_000)])
def test_it_sends_again_after_the_wake_up_time(energy, wake_ms):
    twin = Twin(ONE_MAST, {"energy": energy, "carriers.high.sleep": True})
    twin.run("1s")
    assert counters_until(twin, "2s")["asleep"].tolist() == [1, 0]
    twin.set("high", sleep=0)
    assert counters_until(twin, "22s")["asleep"][0] * 20_000 == pytest.approx(wake_ms, abs=1.01)


def test_it_stays_awake_for_a_ue_that_has_no_other_band_and_tries_again():
    only_high = {"positions_m": [[0, 100]], "bands": "high", "traffic": "full_buffer"}
    sites = [MAST, MAST | {"name": "B", "y_m": 600}]
    twin = Twin(ONE_MAST, {"network.sites": sites, "ues.b": only_high, "cells.B.on": False})
    twin.set("A-1-high", sleep=1)
    assert not counters_until(twin, "1min")["asleep"].any()
    twin.set("B", on=1)
    assert counters_until(twin, "2min")["asleep"][0] > 0.9 and twin.ues[2].cell.name == "B-1-high"


@pytest.mark.parametrize("apart_ms", [0, 1, 30, 60, 5000])
def test_two_cells_do_not_sleep_each_counting_on_the_other(apart_ms):
    twin = Twin(ONE_MAST)
    twin.run("1s")
    meter = Meter(twin, np.arange(2), ["link_failures"])
    twin.set("high", sleep=1)
    twin.advance(1000 + apart_ms)
    twin.set("low", sleep=1)
    twin.run("10s")
    assert sorted(counters_until(twin, "30s")["asleep"]) == [0, 1]
    assert not meter.read().any() and not twin.ue_readings()["uncovered_ms"].any()


def test_it_wakes_for_a_ue_that_walks_where_only_it_reaches():
    route = {"count": 1, "movement": "route", "route_m": [[0, 100], [0, 2000]], "speed_mps": 10}
    walk = {"ues.a": False, "ues.b": route | {"crowd_radius_m": 1}, "carriers.high.tx_power_dbm": 25}
    awake, asleep, off = (
        Twin(ONE_MAST, walk | more) for more in ({}, {"cells.low.sleep": 1}, {"cells.low.on": 0})
    )
    assert counters_until(asleep, "5s")["asleep"].tolist() == [0, 1]
    for twin in (awake, asleep, off):
        twin.run("190s")
    lost_ms = [twin.ue_readings()["uncovered_ms"][0] for twin in (awake, asleep, off)]
    # At most one review and the wake-up time, and then its next sample.
    assert lost_ms[0] == 0 and lost_ms[1] <= 5000 + 3000 + 200 and lost_ms[2] > 60_000
    assert counters_until(asleep, "6min")["asleep"][1] < counters_until(asleep, 380_000)["asleep"][1] == 1


def test_it_wakes_if_the_cell_that_took_its_ues_fails():
    twin = Twin(ONE_MAST, {"carriers.high.sleep": True, "changes": [{"at": "11s", "cells": "low", "on": 0}]})
    twin.run("19s")
    assert [ue.cell.carrier for ue in twin.ues] == ["high", "high"]


def test_users_get_what_they_would_with_the_sleepers_off():
    """The map keeps a sleeper's place among the cells heard, whereas an outage draws it anew."""
    sleepers, night = ["S2-*-B1", "S4-*-B1", "S6-*-B1", "B2"], {"start": "2024-03-04T04:00:00"}
    mbps = [
        lab.run("macro-low", overrides=night | {"duration": "20min", "changes": [change]}).kpis
        for change in ({"at": "0s", "cells": sleepers} | how for how in ({"sleep": 1}, {"on": 0}))
    ]
    assert mbps[0]["user_throughput_mbps"] == pytest.approx(mbps[1]["user_throughput_mbps"], rel=0.05)


@BOTH
def test_strides_and_snapshots_change_nothing(small, fidelity, tmp_path):
    rng, at_ms, changes = random.Random(1), 0, []
    for _ in range(40):
        at_ms += rng.choice([0, 1, 20, 50, 700, 2000])
        cells = rng.choice(["high", "low", "S1-1", "S1-2-low", "S1-3-high", "*"])
        changes.append({"at": f"{at_ms}ms", "cells": cells, "sleep": rng.random() < 0.6})
    energy = {"wake_up": "300ms", "symbol_saving": True, "units": {"S1": {"shared": True}}}
    given = {"fidelity": fidelity, "changes": changes, "energy": energy, "ues.still.max_carriers": 2}
    long, short = Twin(small, given), Twin(small, given)
    seen, states = counters_until(long, at_ms + 6000), set()
    while short.now < long.now:
        short.advance(min(short.now + rng.choice([7, 23]), long.now))
        if (now := tuple(short.memory["cell"]["dormancy"])) not in states:
            states.add(now)
            check_state(short.snapshot().tables, short.static.tables)
            short.save(tmp_path / "twin.npz")
            short = Twin.load(tmp_path / "twin.npz")
    assert len(set().union(*states)) == 4 and seen["asleep"].all()
    cells = np.arange(6)
    assert (Meter(short, cells).totals() == Meter(long, cells).totals()).all()
    assert short.ue_readings().tobytes() == long.ue_readings().tobytes()


def test_a_sleeper_is_no_idle_zero_in_t_min(small):
    run = lab.run(small, overrides={"carriers.high.sleep": True, "ues.driving": False})
    assert run.kpis["t_min_mbps"] > 1 and run.cells.query("cell == 'S1-1-high'")["asleep"].min() == 1


def test_controllers_get_the_setting_and_the_counter_only_on_request(small):
    class Plain(Controller):
        def act(self, observation):
            self.seen = observation

    class Sleepy(Plain):
        settings, counters, cells = ("sleep",), ("asleep",), ("high",)

        def act(self, observation):
            super().act(observation)
            return {"sleep": 1}

    lab.run(small, [plain := Plain()])
    assert "sleep" not in plain.seen.settings and "asleep" not in plain.seen.counters
    lab.run(small, [sleepy := Sleepy()], overrides={"ues.driving": False})
    assert sleepy.seen.counters["asleep"].tolist() == [1]
    with pytest.raises(InputError, match="sleep would push users out of the focus"):
        Twin(small, {"focus": "S1-1"}).set("S1-1-high", sleep=1)


def test_a_schedule_of_sleep_holds_under_focus(small):
    night = {"duration": "20min", "changes": [{"at": "1min", "cells": "high", "sleep": True}]}
    whole, part = (
        lab.run(small, overrides=night | {"focus": focus, "demand.scale": 0.3}).cells.groupby("cell").mean()
        for focus in ("*", "S1-1")
    )
    assert part["asleep"]["S1-1-high"] > 0.9
    assert part["dl_volume_mb"]["S1-1-low"] == pytest.approx(whole["dl_volume_mb"]["S1-1-low"], rel=0.1)


def test_an_environment_with_a_reward_of_its_own_can_observe_sleep(small):
    task = Task(
        counters=["asleep"], settings={"sleep": (0, 1)}, objectives=[lambda c: -c["energy_kwh"].sum()]
    )
    env = NetworkEnv(small, task)
    env.reset(seed=1)
    assert env.step(np.array([1, -1], np.float32))[0][:2].round().tolist() == [1, 0]
