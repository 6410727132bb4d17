"""What makes `tune` safe to act on."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

from celltwin import lab
from celltwin.common.errors import InputError
from celltwin.controllers.fixed import Fixed
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.comparing import score_arms
from celltwin.lab.studies.stretches import without_shortcuts
from celltwin.lab.tuning.aims import Aims
from celltwin.lab.tuning.last_word import LastWord
from celltwin.lab.tuning.loops import Loops
from celltwin.lab.tuning.search import shortest
from celltwin.lab.tuning.space import Space
from celltwin.twin.loader import load_scenario
from celltwin.twin.resolved import resolve_scenario

THRESHOLDS = ["a2_threshold_dbm", "a4_threshold_dbm", "a5_threshold1_dbm", "a5_threshold2_dbm"]


@pytest.fixture
def still(small):
    return small | {"duration": "40s", "ues": {"still": small["ues"]["still"]}}


def test_only_values_of_ts_36_331_come_out(small):
    names = ["time_to_trigger_ms", "cell_offset_db=-9:9", "hysteresis_db", "tx_power_dbm", "tilt_deg"]
    space = Space(load_scenario(small, {"settings.tx_power_dbm": 43.3}), "balancer", names)
    points = np.random.default_rng(1).uniform(-1.1, 1.1, (200, len(space.keys)))
    rows = pd.concat([space.changes(space.at(point)) for point in points])
    new = rows.groupby("parameter")["new"].agg(set)
    waits_ms = {0, 40, 64, 80, 100, 128, 160, 256, 480, 512, 640, 1024, 1280, 2560, 5120}
    assert new["time_to_trigger_ms"] == waits_ms  # All but the present 320.
    assert new["cell_offset_db"] == {-8, *range(-6, 0), *range(1, 7), 8}
    assert new["hysteresis_db"] == {n / 2 for n in range(31)} - {1}
    assert new["tx_power_dbm"] == set(range(38, 43))
    assert min(new["tilt_deg"]) >= 9 and max(new["tilt_deg"]) <= 21
    assert np.array_equal(space.at(space.start()), space.old)
    assert set(rows["parameter"][~rows["old_assumed"]]) == {"tx_power_dbm"}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("cell_offset_db=7:7", "can be signalled"),
        ("tilt_deg=now+2:now-2", "LOW and then HIGH"),
        ("tilt_deg=nan:3", "LOW and then HIGH"),
        ("tilt_deg=now*2:9", "now-3:now"),
    ],
)
def test_a_bad_range_is_refused(small, entry, words):
    with pytest.raises(InputError, match=words):
        Space(load_scenario(small), "balancer", [entry])


def test_loops_between_carriers_are_those_that_some_levels_close(small):
    """Against the entering conditions of TS 36.331, tried at every level of three carriers."""
    carriers = {f"L{mhz}": {"frequency_mhz": mhz, "bandwidth_mhz": 10} for mhz in (800, 1800, 2600)}
    site = {"name": "S", "x_m": 0, "y_m": 0, "azimuths_deg": [0]}
    resolved = resolve_scenario(load_scenario({"carriers": carriers, "network": {"sites": [site]}}))
    loops, generator, seen = Loops(resolved), np.random.default_rng(2), set()
    levels = np.array(list(itertools.product(np.arange(-116.5, -84), repeat=3))).T
    for _ in range(150):
        own = {name: generator.integers(-110, -90, 3).astype(float) for name in THRESHOLDS}
        own["a4_threshold_dbm"][generator.random(3) < 0.6] = -44
        own |= {"hysteresis_db": generator.integers(0, 3, 3), "cell_offset_db": generator.integers(-3, 4, 3)}
        a2, a4, a5_1, a5_2, hysteresis, offset = own.values()
        goes = {}
        for a, b in itertools.permutations(range(3), 2):
            serving, target = levels[a] + hysteresis[a], levels[b] + offset[b] - hysteresis[a]
            goes[a, b] = (serving < a2[a]) & ((target > a4[a]) | (serving < a5_1[a]) & (target > a5_2[a]))
        pair = any((goes[a, b] & goes[b, a]).any() for a, b in goes)
        ring = any((goes[0, b] & goes[b, c] & goes[c, 0]).any() for b, c in ((1, 2), (2, 1)))
        assert bool(loops.of(resolved.values | own)) == (pair or ring)
        seen.add(pair or ring)
    assert seen == {False, True}


@pytest.mark.parametrize(
    ("looping", "kpi"),
    [
        ({"a3_offset_db": -5}, "ping_pongs"),
        ({"a2_threshold_dbm": -60, "a4_threshold_dbm": -110}, "ping_pongs"),
        ({"a2_threshold_dbm": -60, "a5_threshold1_dbm": -60, "a5_threshold2_dbm": -110}, "ping_pongs"),
        ({"imlb_load": 0, "imlb_target_dbm": -120}, "reselections"),
    ],
)
def test_a_loop_that_moves_still_users_in_the_twin_is_taken_out(still, looping, kpi):
    weak = {"rrc.serving_low_dbm": -70, "rrc.higher_priority_dbm": -66} if kpi == "reselections" else {}
    scenario = load_scenario(still, weak | {"roles.balancer.cells": "*", "ues.still.per_sector": 40})
    space = Space(scenario, "balancer", list(looping))
    point = space.point_of([looping[name.partition(".")[0]] for _, name in space.keys])
    raw, mended = (
        lab.run(scenario, Fixed(space.settings(one), "balancer")).kpis[kpi]
        for one in (space.at(point), space.without_loops(point))
    )
    assert raw > 30 and mended <= (0 if kpi == "ping_pongs" else raw / 3)
    assert (space.without_loops(point) != space.old).any()


def test_a_present_loop_is_named_and_does_not_stop_the_search(small):
    space = Space(load_scenario(small, {"settings.a3_offset_db": -3}), "balancer", ["cell_offset_db"])
    point = np.full(len(space.keys), 0.2)
    assert "already allow a loop (A3)" in space.warnings()[0]
    assert np.array_equal(space.without_loops(point), space.at(point))


@pytest.mark.parametrize("seed", range(5))
def test_the_list_keeps_the_few_changes_that_matter(seed):
    generator = np.random.default_rng(seed)
    worth = generator.uniform(-0.002, 0.002, 60)
    worth[matter := generator.choice(60, 4, replace=False)] = 1
    assert shortest(range(60), lambda kept: worth[kept].sum(), 60) == (sorted(matter), True)
    kept, finished = shortest(range(60), lambda kept: worth[kept].sum(), 5)
    assert set(matter) < set(kept) and not finished


def test_a_guard_bounds_the_search_and_the_last_word(still, tmp_path):
    options = {"objective": "energy_kwh", "settings": ["tx_power_dbm=20:46"], "runs": 48, "jobs": 0}
    loose = ["user_throughput_mbps>=-99%", "user_p5_mbps>=-99%", "link_failures<=999", "ping_pongs<=999"]
    free, held = (
        lab.tune(still, out=tmp_path / name, guards=[guard, *loose], seeds=4, **options)
        for name, guard in {"free": "energy_kwh>=-99%", "held": "energy_kwh>=-1%"}.items()
    )
    saved = [
        -one.differences.set_index("kpi").eval("difference / first")["energy_kwh"] for one in (free, held)
    ]
    assert saved[0] > 0.04 and saved[1] < 0.025
    assert free.confirmed and len(free.changes) and free.comparison.guard_verdict == "pass"


def test_without_a_confirmed_gain_nothing_is_advised_and_the_folder_does_nothing(cli, small_file, tmp_path):
    line = ["--set", "duration=30s", "--setting", "tx_power_dbm=0:5", "--objective", "user_p5_mbps"]
    outcome = cli("tune", small_file, *line, "--runs", 12, "--seeds", 3, "--jobs", 1, "--out", tmp_path / "t")
    assert "Keep the present settings" in outcome.out and "Attach" not in outcome.out
    summary = json.loads((tmp_path / "t" / "tuning.json").read_text())
    assert (
        not summary["confirmed"]
        and summary["candidate"]
        and pd.read_csv(tmp_path / "t" / "changes.csv").empty
    )
    names = ["none", tmp_path / "t", f"{tmp_path / 't'},candidate=true"]
    runs = lab.compare(small_file, names, overrides={"duration": "30s"}, seeds=1, jobs=0).runs
    assert runs["energy_kwh"][0] == runs["energy_kwh"][1] != runs["energy_kwh"][2]


def test_the_last_word_is_without_shortcuts_and_on_the_same_cells(small, tmp_path):
    shortcuts = {"duration": "20s", "focus": "S1-2", "training_window": "2s"}
    tuned = lab.tune(small, out=tmp_path, overrides=shortcuts, runs=12, seeds=[4], jobs=0)
    whole = lab.run(small, overrides={"duration": "20s", "roles.balancer.cells": "S1-2"}, seed=4).kpis
    assert tuned.comparison.scores["as is"][0].kpis == pytest.approx(whole)
    assert tuned.candidate["cell"].str.startswith("S1-2").all() and "one seed" in tuned.verdict


def test_a_sectors_gain_at_its_neighbours_cost_is_not_advised(small):
    base = without_shortcuts(load_scenario(small, {"duration": "1min"}))
    arms = [Arm("as is", base, []), Arm("tuned", load_scenario(base, {"cells.S1-1.cell_offset_db": -12}), [])]
    scores = score_arms(arms, range(8), lab.Workers(0), "", by_cell=True)
    objections = LastWord(Aims("t_min_mbps"), arms, scores, range(8)).objections
    assert all("harm is too great" in text for text in objections)
    assert any("other_cells_throughput_mbps" in text for text in objections)
