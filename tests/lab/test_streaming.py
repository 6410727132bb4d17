"""Long runs are read a batch at a time, and those that were cut off can still be used."""

import shutil
import signal
import time
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from celltwin import lab
from celltwin.bridge import Controller
from celltwin.lab.errors import uninterrupted
from celltwin.lab.reports.series import CellSums
from celltwin.lab.runs import recorder, results
from celltwin.lab.runs.zooming import busiest


class Dimming(Controller):
    def act(self, observation):
        return {"tx_power_dbm": 40 - observation.step % 3}


@pytest.mark.parametrize("rows", [3, 50, 1000])
def test_the_busiest_stretch_is_found_across_batches(rows):
    times, mb = pd.date_range("2024-03-04", periods=200, freq="s"), np.random.default_rng(0).random((200, 2))
    table = pd.DataFrame({"time": times.repeat(2), "offered_mb": mb.ravel()})
    expected = times[np.convolve(mb.sum(axis=1), np.ones(10), "valid").argmax()]
    assert busiest((table[n : n + rows] for n in range(0, 400, rows)), 10_000) == expected


def test_a_report_and_a_zoom_load_no_whole_table(small, tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_BATCH_ROWS", 500)
    with monkeypatch.context() as patch:
        patch.setattr(results, "_MOST_KEPT_ROWS", 0)
        patch.setattr(results.Run, "table", lambda *_: pytest.fail("a whole table was loaded"))
        run = lab.run(small, Dimming(), out=tmp_path, overrides={"output.interval": "100ms"})
        lab.zoom(tmp_path, duration="1s")
        carrier, names = np.arange(6) % 2, ["prb_utilisation", "active_users", "offered_mb"]
        sums = CellSums(run, carrier, datetime(2024, 3, 4, 0, 2), names, np.array([4]))

    def pairs(name):
        return run.cells[name].fillna(0).to_numpy().reshape(600, 2, 6)

    assert list(sums.times) == list(run.cells["time"][::12])
    assert sums.load == pytest.approx(pairs("prb_utilisation").mean(axis=1))
    assert sums.per_second("offered_mb") == pytest.approx(pairs("offered_mb").sum(axis=(1, 2)) / 0.2)
    mbit = (pairs("user_throughput_mbps") * pairs("active_users"))[..., 4].sum(axis=1)
    assert np.nan_to_num(sums.shown_mbps[:, 0]) * pairs("active_users")[..., 4].sum(axis=1) == pytest.approx(
        mbit
    )


def test_a_comparisons_curves_are_summed_as_rows_arrive(small, monkeypatch):
    monkeypatch.setattr(recorder, "_BATCH_ROWS", 500)
    changes = {"output.interval": "10ms", "duration": "40s"}
    score = lab.compare(small, ["none", "rule"], seeds=1, overrides=changes, jobs=0).scores["none"][0]
    cells = lab.run(small, overrides=changes | {"output.interval": "20ms"}).cells.groupby("time")
    assert score.by_time["offered_mb"].to_numpy() == pytest.approx(cells["offered_mb"].sum().to_numpy())
    assert score.by_time["prb_utilisation"].to_numpy() == pytest.approx(
        cells["prb_utilisation"].mean().to_numpy()
    )


def test_a_killed_run_is_zoomed_as_far_as_its_rows_go(small, tmp_path, cli):
    class Copying(Dimming):
        def act(self, observation):
            if observation.step == 7:  # The folder as a kill would leave it now.
                shutil.copytree(
                    tmp_path / "whole", tmp_path / "killed", ignore=shutil.ignore_patterns("lock")
                )
            return super().act(observation)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("celltwin.lab.runs.episode._WRITE_EVERY_S", -1)
        lab.run(small, Copying(), out="whole")
    with (tmp_path / "killed/cells.partial.arrows").open("ab") as file:
        file.write(b"\xff\xff\xff\xff\x10\x05")
    end_s = 5 * lab.load_run("killed").cells["time"].nunique()
    assert end_s >= 60
    assert lab.zoom("killed", at="45s", duration="3s").kpis == lab.zoom("whole", at="45s", duration="3s").kpis
    assert lab.zoom("killed", at=f"{end_s - 1}s").summary["simulated_s"] == end_s
    assert cli("zoom", "killed", "--duration", "1s").status == 0
    assert f"lasts {end_s}s" in cli("zoom", "killed", "--at", "100s").err.replace("1min", "60s")
    assert lab.run(small, out="killed", overwrite=True).summary["complete"]
    assert not list(tmp_path.glob("killed/*.arrows"))


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_says_where_the_rows_are(spawn, small_file, tmp_path):
    process = spawn("run", small_file, "--out", "out", "--set", "duration=300d")
    while not (tmp_path / "out/cells.partial.arrows").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "Interrupted.\nThe results so far are in out" in process.communicate(timeout=120)[1]
    run = lab.load_run(tmp_path / "out")
    assert process.returncode == 1 and run.cells["offered_mb"].sum() == pytest.approx(run.kpis["offered_mb"])


def test_ctrl_c_waits_for_a_step_that_must_be_whole():
    done = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        signal.raise_signal(signal.SIGINT)
        done.append(True)
    assert done
