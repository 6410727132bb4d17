import json
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from celltwin import lab
from celltwin.lab.studies.statistics import Guard, interval

PICKY = """
import os
from pathlib import Path
from celltwin.bridge import Controller
from power import DBM

class Picky(Controller):
    def act(self, observation):
        if observation.seed == 2 and Path(os.environ.get("BROKEN", "no such file")).exists():
            raise RuntimeError("not this seed")
        return {"tx_power_dbm": DBM}
"""


@pytest.fixture
def picky(tmp_path):
    (tmp_path / "picky.py").write_text(PICKY)
    (tmp_path / "power.py").write_text("DBM = 40\n")
    return f"{tmp_path / 'picky.py'}:Picky"


def test_intervals_cover_the_truth_95_times_in_100():
    samples = np.random.default_rng(0).normal(3, 2, (4000, 6))
    assert np.mean([span.low < 3 < span.high for span in map(interval, samples)]) == pytest.approx(
        0.95, abs=0.012
    )
    assert (interval(samples[0]).low, interval(samples[0]).high) == pytest.approx(
        stats.ttest_1samp(samples[0], 0).confidence_interval()
    )


def test_intervals_cover_the_truth_on_the_twins_own_runs(small):
    runs = lab.compare(
        small, variants=["demand.scale=1.2"], seeds=400, overrides={"duration": "30s"}, jobs=0
    ).runs
    first, other = runs["prb_utilisation"].to_numpy().reshape(2, -1)
    draws = np.random.default_rng(0).choice(other - first, (2000, 10))
    assert (
        0.9 < np.mean([span.low < (other - first).mean() < span.high for span in map(interval, draws)]) < 0.98
    )


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("user_p5_mbps>=-5%", "fail"),
        ("user_p5_mbps >= -20 %", "pass"),
        ("user_p5_mbps>=-10%", "cannot tell"),
        ("user_p5_mbps<=0", "pass"),
    ],
)
def test_guard_rails(text, verdict):
    assert Guard.parse(text).judge([10, 20, 30, 40], [9.1, 17.9, 27.1, 35.9]) == verdict


def test_a_thing_equals_itself(small):
    table = lab.compare(small, ["rule", "rule"], seeds=3, jobs=0).differences
    assert not table[["difference", "low", "high"]].any(axis=None)


def test_a_what_if_gives_a_verdict_and_an_exit_status(cli, small_file, tmp_path, chromium):
    arguments = "compare", small_file, "--variant", "demand.scale=1.6", "--seeds", 4
    outcome = cli(*arguments, "--guard", "user_throughput_mbps>=-5%", "--confirm-tti", "--out", "a")
    assert outcome.status == 1 and "is worse" in outcome.out and "Guard rails: fail" in outcome.out
    stored = json.loads((tmp_path / "a/comparison.json").read_text())
    assert stored["confirmation"]["held"] and stored["confirmation"]["tti"] != stored["confirmation"]["flow"]
    assert (
        stored["runs"][4]["offered_mb"]
        == lab.run(small_file, overrides=["demand.scale=1.6"]).kpis["offered_mb"]
    )
    assert "is worse" in chromium(tmp_path / "a/report.html")
    assert cli(*arguments, "--guard", "energy_kwh<=50%").status == 0


def test_a_sweep_survives_a_failure_and_reuses_only_what_is_the_same(
    small_file, picky, tmp_path, monkeypatch
):
    monkeypatch.setenv("BROKEN", str(broken := tmp_path / "broken"))
    broken.touch()

    def sweep(**more):
        return lab.sweep(
            small_file,
            ["demand.scale=1,1.5"],
            controllers=[picky],
            seeds=3,
            out=tmp_path / "out",
            jobs=1,
            **more,
        )

    first = sweep()
    assert list(first["error"].notna()) == [False, True, False] * 2 and "not this seed" in first["error"][1]
    broken.unlink()
    with (tmp_path / "out/finished.jsonl").open("a") as journal:
        journal.write('\n{"key": "cut sho')
    second = sweep()
    assert second.attrs["reused"] == 4 and second["error"].isna().all()
    assert pd.read_parquet(tmp_path / "out/sweep.parquet").equals(second)
    assert sweep(overrides={"link.antennas": "1x1"}).attrs["reused"] == 0
    (tmp_path / "power.py").write_text("DBM = 20.0\n")
    third = sweep()
    assert third.attrs["reused"] == 0 and (third["energy_kwh"] != second["energy_kwh"]).all()


def test_a_dask_cluster_gives_the_same_table_though_a_worker_dies(
    small_file, picky, tmp_path, tmp_path_factory
):
    from distributed import Client

    pd.DataFrame({"time": ["2024-01-01 00:00", "2024-01-01 00:05"], "demand": [1, 2]}).to_csv(
        tmp_path / "t.csv", index=False
    )
    home, dask = tmp_path_factory.mktemp("cluster"), [sys.executable, "-m", "dask"]
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        home / "s.json",
    ]
    commands = [
        ["scheduler", "--port", "0"],
        *(["worker", "--no-nanny", "--nthreads", "1", "--local-directory", home / n] for n in "ab"),
    ]
    processes = [
        subprocess.Popen([*dask, *command, *common], cwd=home, stderr=subprocess.DEVNULL)
        for command in commands
    ]
    journal, options = (
        tmp_path / "out/finished.jsonl",
        {"controllers": [picky], "seeds": 30, "trace": tmp_path / "t.csv", "overrides": ["duration=2h"]},
    )
    finished_at_kill = []

    def kill_one():
        while not (journal.exists() and journal.stat().st_size):
            time.sleep(0.01)
        processes[1].kill()
        finished_at_kill.append(journal.read_text().count("\n"))

    try:
        with Client(scheduler_file=home / "s.json", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            threading.Thread(target=kill_one, daemon=True).start()
            remote = lab.sweep(small_file, cluster=client.scheduler.address, out=tmp_path / "out", **options)
        assert list((home / "b").rglob("power.py")) and list((home / "b").rglob("t.csv"))
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert finished_at_kill[0] < 30
    assert remote.equals(lab.sweep(small_file, jobs=2, **options)) and remote["error"].isna().all()


def test_tuning_finds_better_settings_in_signalled_steps(small, tmp_path):
    tuned = lab.tune(
        small,
        out=tmp_path / "t",
        runs=240,
        seeds=8,
        overrides={"duration": "5min", "roles.balancer.period": "5min"},
        jobs=0,
    )
    assert tuned.differences.set_index("kpi").loc["t_min_mbps", "verdict"] == "better"
    assert (tuned.changes["new"] % 1 == 0).all()
    applied = lab.run(small, tuned.folder).actions.set_index(["cell", "setting"])["applied"]
    assert list(applied[list(zip(tuned.changes["cell"], tuned.changes["parameter"], strict=True))]) == list(
        tuned.changes["new"]
    )
