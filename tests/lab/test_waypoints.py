"""A zoom that takes a run up at a snapshot gives what a replay from the start gives."""

import json
import shutil
from pathlib import Path

import pytest

from celltwin import lab
from celltwin.bridge import Controller
from celltwin.lab.runs import recorder, waypoints
from celltwin.twin import Twin

LOGS = {"output.events": True, "output.downloads": True, "output.ttis": ["0s", "30d"]}


class Restless(Controller):
    """Its settings are not in the order of their names, and it orders handovers."""

    settings, ue_reports = ("tx_power_dbm", "a3_offset_db"), True

    def act(self, observation):
        moves = {ue.ue: min(ue.rsrp_dbm, key=ue.rsrp_dbm.get) for ue in observation.ues[:2]}
        return {
            "tx_power_dbm": 40 - observation.step % 3,
            "a3_offset_db": observation.step % 4,
            "handovers": moves,
        }


@pytest.fixture(autouse=True)
def short_gaps(monkeypatch, tmp_path):
    monkeypatch.setattr(waypoints, "_LEAST_GAP_MS", 20_000)
    monkeypatch.setattr(recorder, "_BATCH_ROWS", 7)
    monkeypatch.chdir(tmp_path)


def zoomed_both_ways(folder, resumed_at_s, overrides=LOGS, **options):
    shutil.copytree(folder, "bare", ignore=shutil.ignore_patterns("snapshots"), dirs_exist_ok=True)
    quick, slow = (lab.zoom(one, overrides=overrides, **options) for one in (folder, "bare"))
    assert (quick.summary["resumed_at_s"], slow.summary["resumed_at_s"]) == (resumed_at_s, 0)
    assert quick.kpis == slow.kpis
    for name in ("cells", "actions", *(key.removeprefix("output.") for key in overrides)):
        assert quick.table(name).equals(slow.table(name)), name


@pytest.mark.parametrize("delay", ["0s", "1500ms", "10s", "25s"])
def test_actions_on_their_way_arrive(small, delay):
    other = Restless()
    other.role, other.period_ms = "other", 3000
    changes = {
        "roles.balancer.delay": delay,
        "roles.other": {"cells": "S1-2", "delay": "7s"},
        "changes": [{"at": f"{s}s", "cells": "S1-3", "tx_power_dbm": s / 2} for s in (70, 80, 85)],
    }
    lab.run(small, [Restless(), other], out="run", overrides=changes)
    zoomed_both_ways("run", 80, at="88s", duration="20s")
    zoomed_both_ways("run", 60, at="80s", duration="1s")


@pytest.mark.parametrize("focus", ["*", "controlled"])
def test_a_zoom_days_before_the_end(small, focus):
    """Its demand curve is shorter than the run's, and some UEs' next sessions lie beyond it."""
    ues = {"often": {"count": 6, "offered_mbps": 0.05}, "seldom": {"count": 30, "offered_mbps": 1e-4}}
    lab.run(
        small | {"ues": ues, "roles": {}}, "rule", out="run", overrides={"duration": "50h", "focus": focus}
    )
    zoomed_both_ways("run", 85_500, {}, at="1430min", duration="1min")


def test_a_resumed_zoom_can_be_repeated(small):
    lab.run(small, Restless(), out="run")
    close = lab.zoom("run", at="50s", duration="15s", out="close")
    assert close.summary["resumed_at_s"] == 40 and not Path("close/snapshots").exists()
    assert lab.run("close/scenario.toml").cells.equals(close.cells)


def test_another_past_is_replayed_from_the_start(small, monkeypatch):
    lab.run(small, out="run")

    def resumed_at_s(**options):
        return lab.zoom("run", at="50s", duration="1s", **options).summary["resumed_at_s"]

    assert resumed_at_s() == 40
    assert resumed_at_s(overrides={"output.skip": "30s"}) == resumed_at_s(overrides={"warm_up": "40s"}) == 20
    for overrides in ({"seed": 9}, {"demand.scale": 2}, {"roles.balancer.delay": "1s"}):
        assert resumed_at_s(overrides=overrides) == 0
    assert resumed_at_s(setup=lambda twin: None) == 0
    shutil.copy("run/snapshots/03.npz", "run/snapshots/02.npz")
    assert resumed_at_s() == 20
    monkeypatch.setattr(waypoints, "code_digest", lambda: "another release")
    assert resumed_at_s() == 0


def test_none_is_stored_where_a_replay_would_differ(small):
    one_cell = Restless()
    one_cell.cells = ["S1-1-low"]
    assert "snapshots" not in lab.run(small, one_cell, out="a").summary
    assert "snapshots" not in lab.run(small, out="b", setup=lambda twin: None).summary
    assert "snapshots" not in lab.run(small, out="c", overrides={"training_window": "5s"}).summary


def test_a_look_ahead_stores_none(small):
    class Peeking(Restless):
        def act(self, observation):
            if observation.step == 3:
                kept = self.link.snapshot()
                self.link.step({"tx_power_dbm": 20})
                self.link.restore(kept)
                self.link.forget(kept)
            return super().act(observation)

    lab.run(small, Peeking(), out="run")
    zoomed_both_ways("run", 40, at="45s", duration="1s")


def test_they_are_bounded_change_nothing_and_belong_to_the_folder(small, monkeypatch):
    monkeypatch.setattr(waypoints, "_LEAST_GAP_MS", 1)
    assert lab.run(small, Restless(), out="run").cells.equals(lab.run(small, Restless()).cells)
    record = json.loads(Path("run/.celltwin/files.json").read_text())["files"]
    assert len(list(Path("run/snapshots").iterdir())) == sum("snapshots/" in name for name in record) == 39
    monkeypatch.setattr(waypoints, "_MOST_BYTES", 2 * Twin(small).snapshot().size_bytes)
    lab.run(small, Restless(), out="run", overwrite=True)
    Path("run").rename("moved")
    assert [Twin.load(path).now for path in sorted(Path("moved/snapshots").iterdir())] == [40_000, 80_000]
    zoomed_both_ways("moved", 80, at="100s", duration="1s")
    lab.run(small, out="moved", overwrite=True, overrides={"fidelity": "tti", "duration": "1s"})
    assert not Path("moved/snapshots").exists()
