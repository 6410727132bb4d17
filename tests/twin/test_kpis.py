import numpy as np
import pytest

from celltwin import lab
from celltwin.twin import Log, Meter, Twin
from celltwin.twin.kernels import loop

BOTH = pytest.mark.parametrize("fidelity", ["tti", "flow"])


@BOTH
def test_ues_with_no_service_count_in_coverage_and_unserved_traffic(small, fidelity):
    near, far = {"positions_m": [[60, 60]] * 3}, {"positions_m": [[30_000, 0]], "offered_mbps": 20}
    run = lab.run(small | {"ues": {"near": near, "far": far}, "duration": "20s", "fidelity": fidelity})
    assert run.kpis["coverage"] == 0.75
    assert run.kpis["dropped_mb"] == 0
    assert run.kpis["unserved_mb"] == pytest.approx(run.kpis["offered_mb"] - run.kpis["dl_volume_mb"], abs=3)
    assert run.kpis["unserved_mb"] > 20
    assert "25%" in run.summary["warnings"][0] and "30 km from the nearest site" in run.summary["warnings"][0]


def test_a_covered_network_leaves_unserved_only_what_was_dropped(small):
    run = lab.run(small, overrides={"demand.scale": 5, "ues.still.patience": "2s"})
    assert run.kpis["coverage"] == 1 and run.kpis["unserved_mb"] == run.kpis["dropped_mb"] > 0
    assert not any("no service" in text for text in run.warnings)


def test_overload_is_warned_of(small):
    assert (
        "overloaded" in lab.run(small, overrides={"demand.scale": 50, "ues.still.patience": "2s"}).warnings[0]
    )
    assert not lab.run(small).warnings


def test_periods_with_every_controlled_cell_off_are_left_out(small):
    outage = {"changes": [{"at": "1min", "cells": "S1-1", "on": False}]}
    half, before = (lab.run(small, overrides=more) for more in (outage, {"duration": "1min"}))
    assert half.kpis["t_min_mbps"] == pytest.approx(before.kpis["t_min_mbps"], rel=0.01)
    assert "S1-1-high" in half.summary["notes"][-1]


def test_a_study_gives_no_verdict_on_cells_that_are_all_off(small, tmp_path):
    small = small | {"duration": "20s"}
    options = {"seeds": 2, "jobs": 0}
    result = lab.compare(small, variants=["cells.S1-1.on=false"], kpi="t_std_mbps", out=tmp_path, **options)
    assert "no verdict" in result.verdict and "S1-1-low" in result.verdict
    for _ in range(2):
        table = lab.sweep(small, ["cells.S1-1.on=true,false"], out=tmp_path / "sweep", **options)
        assert np.isnan(table["t_min_mbps"]).tolist() == [False, False, True, True]
    tuned = lab.tune(small, out=tmp_path / "t", objective="t_std_mbps", settings=["on"], runs=36, **options)
    assert tuned.differences["mean"].notna().all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"changes": [{"at": "1min", "cells": "*", "on": False}]}, "switched off"),
        ({"network.site_distance_m": 12_000}, "tilt of 15 degrees"),
        ({"propagation.penetration_db": 70, "settings.tilt_deg": 8}, "penetration_db"),
        ({"propagation.penetration_db": 55, "network.site_distance_m": 1500}, "lose 35 dB to walls of 55"),
    ],
)
def test_the_likely_cause_of_no_service_is_named(small, changes, cause):
    assert cause in lab.run(small, overrides=changes).summary["warnings"][0]


def test_t_min_leaves_out_a_cell_that_is_off_but_not_one_that_is_empty(small):
    once = {"roles.balancer.period": "2min"}
    off = lab.run(small, overrides=once | {"cells.S1-1-low.on": False, "output.interval": "2min"})
    assert off.kpis["t_min_mbps"] == pytest.approx(
        off.cells.set_index("cell")["user_throughput_mbps"]["S1-1-high"]
    )
    assert off.kpis["t_std_mbps"] == 0
    only_high = {"all": {"per_sector": 10, "bands": "high"}}
    assert lab.run(small | {"ues": only_high}, overrides=once).kpis["t_min_mbps"] == 0


@BOTH
def test_the_throughput_factor_scales_every_throughput(small, fidelity):
    short = {"fidelity": fidelity, "duration": "30s"}
    usual, scaled = (
        lab.run(small, overrides=short | more).kpis for more in ({}, {"settings.throughput_factor": 0.1})
    )
    for name in ("user_throughput_mbps", "user_p5_mbps", "t_min_mbps"):
        assert scaled[name] == pytest.approx(0.1 * usual[name]) and usual[name] > 0


@BOTH
def test_an_outages_failures_fall_in_the_period_that_it_begins(small, fidelity):
    outage = {"changes": [{"at": "20s", "cells": "S1-1", "on": False}], "output.interval": "10s"}
    cells = lab.run(small, overrides=outage | {"duration": "40s", "fidelity": fidelity}).cells
    failures = cells[cells["cell"].str.startswith("S1-1")].groupby("time")["link_failures"].sum().tolist()
    assert failures[1] == failures[3] == 0 < failures[2]


@BOTH
def test_a_processs_own_downloads_are_counted(small, fidelity):
    twin = Twin(
        small | {"ues": {"own": {"positions_m": [[80, 60]], "traffic": "none"}}, "fidelity": fidelity}
    )
    meter = Meter(twin, np.arange(6), ["downloads"])
    twin.run(twin.all_of([twin.ues[0].download(size) for size in (1, 50_000, 2000)]))
    assert meter.read().sum() == 3


def test_a_full_journal_does_not_cut_a_millisecond_short(small):
    """Several UEs' events share many a millisecond. The journal is made to fill with the first of each."""

    def ends_of_strides(logged):
        twin = Twin(small, {"ues.driving.count": 600, "ues.driving.offered_mbps": 0.02})
        if logged:
            Log(twin, events=True)
        seen = []
        for now_ms in range(200, 20_000, 200):
            twin.run(now_ms - 1)
            if logged:
                twin.memory["journal"]["entries"] = loop.JOURNAL_ENTRIES - 1
            twin.run(now_ms)
            seen.append(twin.memory["timer"].tobytes())
        return seen

    assert ends_of_strides(True) == ends_of_strides(False)


def test_a_blackout_under_focus_has_no_coverage(small):
    assert lab.run(small, overrides={"focus": "controlled", "settings.on": False}).kpis["coverage"] == 0
