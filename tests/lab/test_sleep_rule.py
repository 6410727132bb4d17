"""The `sleep` controller, and `tune`'s fit of its thresholds."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from celltwin import lab
from celltwin.bridge.protocol import CellInfo
from celltwin.common.errors import InputError
from celltwin.controllers.catalogue import make_controllers
from celltwin.controllers.sleep import Sleep
from celltwin.lab.tuning.sleep import on_other_days
from celltwin.lab.tuning.sleep_prices import Prices, Record
from celltwin.lab.tuning.sleep_results import windows
from celltwin.twin.loader import load_scenario


@pytest.fixture
def town():
    """Its one role has only the first sector."""
    widths = {800: 10, 1800: 10, 2600: 5}
    camping = {"L800": 0.4, "L1800": 0.4, "L2600": 0.2}
    return {
        "duration": "1h",
        "fidelity": "flow",
        "network": {"sites": 1},
        "carriers": {f"L{mhz}": {"frequency_mhz": mhz, "bandwidth_mhz": w} for mhz, w in widths.items()},
        "ues": {"still": {"per_sector": 8, "offered_mbps": 0.05, "file_mb": 1, "camping": camping}},
        "output": {"interval": "15min"},
    }


def cell(sector, mhz, width_mhz=10, technology="lte"):
    return CellInfo(f"{sector}-{mhz}", sector, "S", str(mhz), mhz, width_mhz, None, technology)


def asleep_after(rule, cells, loads, off=()):
    """Who sleeps after each period of five minutes, in a network that does as it is told."""
    names = [one.name for one in cells]
    network, told, seen = SimpleNamespace(cells=cells, cell_names=names, period_ms=300_000), {}, []
    rule.start(network)
    for step, load in enumerate(loads, 1):
        asked = np.array([told.get(name, 0) for name in names])
        on = (1 - asked) * ~np.isin(names, off)
        counters = {"prb_utilisation": on * load, "on_share": on}
        action = rule.act(
            SimpleNamespace(step=step, network=network, counters=counters, settings={"sleep": asked})
        )
        told |= (action or {}).get("sleep", {})
        seen.append({name for name in told if told[name]})
    return seen


def test_each_threshold_and_duration_of_ts_28_541_acts():
    def slept(*loads):
        rule = Sleep(0.1, 0.2, 0.5, sleep_after_min=15, wake_after_min=10)
        return [len(own) for own in asleep_after(rule, [cell("a", 800), cell("a", 1800)], loads)]

    quiet, busy = (0.19, 0.09), (0.51, 0)
    assert slept(quiet, quiet, quiet, (0.49, 0), busy, (0.3, 0), busy, busy) == [0, 0, 1, 1, 1, 1, 1, 0]
    assert slept(quiet, quiet, (0.19, 0.11), quiet, quiet, (0.21, 0.09), quiet) == [0] * 7
    assert slept(quiet, quiet, quiet, (0.9, 0)) == [0, 0, 1, 0]  # Overload does not wait.


def test_no_cell_sleeps_whose_load_would_wake_it_again():
    cells, rule = [cell("a", 800, 10), cell("a", 1800, 20)], Sleep(0.2, 0.2, 0.3, sleep_after_min=0)
    assert asleep_after(rule, cells, [(0.1, 0.11)] * 2 + [(0.1, 0.09)]) == [set(), set(), {"a-1800"}]


@pytest.mark.parametrize("seed", range(20))
def test_an_idle_sector_of_any_shape_keeps_its_coverage_its_anchor_and_a_third_of_its_width(seed):
    generator = np.random.default_rng(seed)
    cells = [
        cell(sector, int(mhz), generator.choice([1.4, 5, 20]), generator.choice(["lte", "lte", "nr"]))
        for sector in "abcd"
        for mhz in generator.choice([700, 900, 1800, 2100, 2600, 3500], generator.integers(1, 6), False)
    ]
    cells = [cells[n] for n in generator.permutation(len(cells))]
    off = [one.name for one in cells if generator.random() < 0.15]
    asleep = asleep_after(Sleep(sleep_after_min=0), cells, [0] * 8, off)[-1]
    assert asleep and asleep.isdisjoint(off)
    for sector in {one.sector for one in cells if one.name in asleep}:
        own = sorted((one for one in cells if one.sector == sector), key=lambda one: one.frequency_mhz)
        lte = [one for one in own if one.technology == "lte"] or own
        for group in (own, lte):
            assert next(one.name for one in group if one.name not in off) not in asleep
        awake_mhz = sum(one.bandwidth_mhz for one in lte if one.name not in {*off, *asleep})
        assert awake_mhz >= sum(one.bandwidth_mhz for one in lte) / 3 - 1e-9


def sleepers(run):
    asleep = run.cells[run.cells["asleep"] > 0.9]
    return {time.minute: set(own["cell"]) for time, own in asleep.groupby("time")}


def test_it_runs_on_every_sector_beside_a_balancer_and_its_run_can_be_repeated(town, tmp_path):
    run = lab.run(town, [*make_controllers("sleep"), "rule"], out=tmp_path / "run")
    assert sleepers(run)[45] == {f"S1-{n}-L{mhz}" for n in (1, 2, 3) for mhz in (1800, 2600)}
    assert run.kpis["link_failures"] == 0 and run.kpis["energy_kwh"] < lab.run(town).kpis["energy_kwh"]
    assert lab.run(town, make_controllers(str(tmp_path / "run" / "actions.parquet"))).kpis == run.kpis
    narrowed = lab.run(town, Sleep(), overrides={"roles.sleep": {"cells": "S1-2", "period": "5min"}})
    assert sleepers(narrowed)[45] == {"S1-2-L1800", "S1-2-L2600"}
    with pytest.raises(InputError, match="focus"):
        lab.run(town, Sleep(), overrides={"focus": "S1-1"})


def test_it_wakes_cells_for_an_outage_but_ends_no_scheduled_shutdown(town):
    shutdown = {"at": "25min", "duration": "30min", "cells": "S1-1-L2600", "sleep": True}
    short = shutdown | {"duration": "5min", "cells": "S1-2-L2600"}
    outage = {"at": "30min", "cells": ["S1-1-L800", "S1-3-L800"], "on": False}
    run = lab.run(
        town | {"changes": [shutdown, short, outage]}, Sleep(), overrides={"output.interval": "5min"}
    )
    asked = run.actions.query("cell == 'S1-1-L2600'")
    assert asked["asked"].tolist()[:2] == [1, 0] and asked["applied"].tolist()[:2] == [1, 1]
    assert all({"S1-1-L2600", "S1-2-L2600"} <= sleepers(run)[minute] for minute in range(25, 55, 5))
    assert "S1-3-L1800" in sleepers(run)[25] - sleepers(run)[45]


def test_a_price_picks_the_thresholds_that_save_most_for_the_harm():
    """Against trying every pair of thresholds, where sleep costs one sector four times as much."""
    cells = [cell(sector, mhz) for sector in "ab" for mhz in (800, 1800)]
    load = np.linspace(0.0025, 0.32, 128)[None, :, None] * np.ones((2, 1, 4))
    ones, costs = np.ones_like(load), np.array([1, 0, 4, 0])
    before = Record(load, ones, ones, ones)
    after = Record(load * [2, 0, 2, 0], ones * [1, 0, 1, 0], ones * [1, 0.6, 1, 0.6], ones + load * costs)
    chosen = Prices(cells, [np.array([1, 3])], [before, after]).thresholds(0.02)

    def outcome(a, b):
        asleep = load <= [a, 0, b, 0]
        return asleep.sum() * ((asleep * load * costs).mean() <= 0.0201)

    found = [chosen[name].helpers_below for name in ("a-1800", "b-1800")]
    best = max(itertools.starmap(outcome, itertools.product(np.arange(33) / 100, repeat=2)))
    assert outcome(*found) >= 0.94 * best  # A price cannot spend the last of the harm.
    assert chosen["a-1800"].wake_above == pytest.approx(2 * found[0], rel=0.1)


def test_a_window_may_run_past_midnight():
    shares = pd.Series(0.0, range(24))
    shares.iloc[[0, 1, 9, 13, 23]] = 0.8, 0.8, 0.3, 0.5, 0.8
    assert list(windows(shares)) == [("23:00", "02:00", 0.8), ("13:00", "14:00", 0.5)]
    assert list(windows(shares * 0 + 1)) == [("00:00", "24:00", 1)] and not list(windows(shares * 0))


def test_the_search_takes_other_days_of_a_trace(town, tmp_path):
    times = pd.date_range("2026-03-02", periods=72, freq="h")
    pd.DataFrame({"time": times, "cell": "a", "demand": 1.0}).to_csv(tmp_path / "trace.csv", index=False)

    def searched(start, duration):
        keys = {"start": f"2026-03-{start}:00:00", "duration": duration}
        return f"{on_other_days(load_scenario(town, keys, trace=tmp_path / 'trace.csv')).start:%dT%H}"

    assert [searched("03T08", "6h"), searched("02T00", "1d"), searched("02T00", "2d")] == [
        "02T08",
        "03T00",
        "02T00",
    ]


def test_tuned_thresholds_hold_their_guard_on_other_seeds(town, tmp_path):
    day = {
        "duration": "3h",
        "ues.still.file_mb": 3,
        "demand.pattern": "residential",
        "ues.still.max_carriers": 2,
    }
    day["ues.still.offered_mbps"] = 0.4
    guards, out = ["user_throughput_mbps>=-10%"], tmp_path / "sleep"
    tuned = lab.tune(town, controller="sleep", guards=guards, overrides=day, out=out, seeds=6, jobs=0)
    arms = ["none", out, "sleep,sleep_below=1,helpers_below=1,wake_above=1"]
    again = lab.compare(town, arms, overrides=day, seed=500, seeds=3, jobs=0).differences
    per_cent = again.set_index(["arm", "kpi"]).eval("100 * difference / first")
    change, unguarded = per_cent[str(out)], per_cent[arms[2]]
    assert tuned.confirmed and change["energy_kwh"] < -2
    assert change["user_throughput_mbps"] > -10 > unguarded["user_throughput_mbps"]
    saving = json.loads((out / "tuning.json").read_text())["saving"]
    assert saving["per_cent"]["mean"] == pytest.approx(-change["energy_kwh"], rel=0.3)
    thresholds, schedule = (pd.read_csv(out / name) for name in ("thresholds.csv", "schedule.csv"))
    assert (
        "L800" not in set(thresholds["carrier"]) and set(thresholds["cell"]) >= set(schedule["cell"]) != set()
    )
    with pytest.raises(InputError, match="which this network lacks"):
        lab.compare("steering", ["none", out], overrides={"duration": "10s"}, seeds=1, jobs=0)


def test_under_a_guard_that_sleep_cannot_meet_nothing_sleeps(town, tmp_path):
    guards = ["user_throughput_mbps>=50%"]
    tuned = lab.tune(town, controller="sleep", guards=guards, out=tmp_path, seeds=3, jobs=0)
    assert not tuned.confirmed and tuned.verdict.startswith("Keep the present settings")
    assert pd.read_csv(tmp_path / "thresholds.csv").empty and pd.read_csv(tmp_path / "schedule.csv").empty
    runs = lab.compare(town, ["none", tmp_path], seeds=1, jobs=0).runs
    assert runs["energy_kwh"].nunique() == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("steering --controller sleep --set duration=1h", "No cell can sleep"),
        ("city-5g --controller sleep --set duration=10min", "an hour or more"),
        ("city-5g --controller rule", "fits only sleep"),
        ("city-5g --controller sleep --setting tilt_deg", "--setting would have no effect"),
    ],
)
def test_what_cannot_be_tuned_is_refused(cli, line, words):
    outcome = cli("tune", *line.split())
    assert outcome.status == 2 and words in outcome.err
