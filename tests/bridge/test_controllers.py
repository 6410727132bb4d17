"""Controllers as the processes that `celltwin run` starts."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from celltwin.bridge import Controller
from celltwin.controllers.balancing.rules import Adaptive
from celltwin.lab import load_run, run

EXAMPLES = Path(__file__).parents[2] / "examples"
MINE = """
import os, signal, sys, time
from pathlib import Path
from celltwin.bridge import Controller, connect

class Mine(Controller):
    def act(self, observation):
        if observation.step == 3:
            {}
        return {{"tx_power_dbm": 40}}
"""


def mine(folder, line):
    (folder / "mine.py").write_text(MINE.format(line))
    return f"{folder / 'mine.py'}:Mine"


def alive(pid):
    with suppress(OSError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def has_rows(path):
    with suppress(OSError, pa.ArrowException):
        return any(map(len, pa.ipc.open_stream(path.read_bytes())))
    return False


@pytest.mark.parametrize("fidelity", ["tti", "flow"])
def test_a_controller_that_does_nothing_changes_nothing(small, fidelity):
    alone, attached = (run(small, names, overrides={"fidelity": fidelity}) for names in ([], ["none"]))
    assert alone.kpis == attached.kpis and alone.cells.equals(attached.cells)


def test_a_process_and_an_object_give_the_same_run(small):
    apart, together = run(small, "adaptive"), run(small, Adaptive())
    assert apart.cells.equals(together.cells) and apart.actions.equals(together.actions)
    assert apart.kpis != run(small).kpis


def test_adaptive_steps_as_the_thesis_says(small):
    result = run(small, Adaptive(), overrides={"output.interval": "10s"})
    load = result.cells.pivot(index="time", columns="cell", values="prb_utilisation")
    difference = (load["S1-1-low"] - load["S1-1-high"]).to_numpy()[:4]
    step_db = np.sign(difference) * (abs(difference) > 0.25) * ((abs(difference) - 0.25) / 0.75 * 5 + 1)
    own = result.actions[result.actions["cell"] == "S1-1-low"].pivot(
        index="time", columns="setting", values="applied"
    )
    assert step_db.max() > 1
    assert np.diff(own["a2_threshold_dbm"])[:4] == pytest.approx(step_db)


class Steering(Controller):
    ue_reports = True

    def act(self, observation):
        moves = {ue.ue: "S1-1-high" for ue in observation.ues if ue.cell == "S1-1-low" and ue.waiting}
        return {"handovers": moves, "cell_offset_db": {"S1-1-low": -observation.step % 5}}


def test_recorded_actions_replay_to_the_same_run(small, cli, tmp_path):
    first = run(
        small,
        Steering(),
        out=tmp_path / "a",
        overrides={"roles.balancer.delay": "1500ms", "output.events": True},
    )
    assert (first.actions["applied_time"] - first.actions["time"] == pd.Timedelta("1500ms")).all()
    ordered = first.actions[first.actions["setting"] == "handover"]
    assert 0 < (first.events["detail"] == "ordered").sum() <= ordered["applied"].sum() <= len(ordered)
    (tmp_path / "a").rename(tmp_path / "moved")
    assert cli("run", "moved/scenario.toml", "--out", "b").status == 0
    again = load_run(tmp_path / "b")
    assert again.kpis == first.kpis and again.cells.equals(first.cells)


def test_a_period_may_be_one_tti(small):
    class Blinking(Controller):
        counters, period_ms = ("prb_utilisation",), 1

        def act(self, observation):
            return {"tx_power_dbm": 40 + observation.step % 2}

    actions = run(small, Blinking(), overrides={"fidelity": "tti", "duration": "300ms"}).actions
    assert list(actions["time_ms"].unique()) == list(range(300))


def test_an_exception_reaches_the_user_and_the_results_are_marked(spawn, small_file, tmp_path):
    process = spawn("run", small_file, "--controller", mine(tmp_path, "1 / 0"), "--out", "out")
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert 'mine.py", line 9' in errors and "ZeroDivisionError" in errors and errors.count("Traceback") == 1
    result = load_run(tmp_path / "out")
    assert not result.summary["complete"] and result.summary["simulated_s"] == 30
    assert result.cells["time"].nunique() == 6


@pytest.mark.parametrize(("on_loss", "last_dbm"), [("hold", 40), ("fallback", 46)])
def test_a_scenario_may_outlive_its_controller(small, tmp_path, on_loss, last_dbm):
    killed = mine(tmp_path, "os.kill(os.getpid(), signal.SIGKILL)")
    result = run(small, killed, overrides={"roles.balancer.on_loss": on_loss})
    assert result.summary["complete"] and result.summary["unattended_periods"] == {"balancer": 9}
    assert result.actions.query("setting == 'tx_power_dbm'")["applied"].iloc[-1] == last_dbm


def test_a_refused_action_is_bad_input(cli, small_file, tmp_path):
    assert cli("run", small_file, "--controller", mine(tmp_path, "return {'on': 7}")).status == 2


def test_a_strangers_hello_is_refused(small, tmp_path):
    line = "import pytest; pytest.raises(ValueError, connect, sys.argv[-1], role='observer').match('private')"
    assert run(small, mine(tmp_path, line)).summary["complete"]


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads /proc")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_readable_results(spawn, small_file, tmp_path, how):
    controller = mine(tmp_path, "Path('pid').write_text(str(os.getpid()))")
    process = spawn("run", small_file, "--controller", controller, "--out", "out", "--set", "duration=300d")
    while not has_rows(tmp_path / "out/cells.partial.arrows"):
        assert process.poll() is None
        time.sleep(0.05)
    assert spawn("run", small_file, "--out", "out", "--overwrite").wait(120) == 2  # The folder is in use.
    process.send_signal(how)
    process.communicate(timeout=120)
    # A process closes its pipes a moment before it ends. One that stays meets the test's time limit.
    while alive(int((tmp_path / "pid").read_text())):
        time.sleep(0.05)
    result = load_run(tmp_path / "out")
    assert not result.summary["complete"] and len(result.cells) > 0


def test_a_controller_in_javascript_matches_its_python_twin(need_program, served, tmp_path):
    node, npm = need_program("node"), need_program("npm")
    folder = shutil.copytree(
        EXAMPLES / "javascript", tmp_path / "js", ignore=shutil.ignore_patterns("node_modules")
    )
    subprocess.run(
        [npm, "install", "--no-audit", "--no-fund", "--no-package-lock"], cwd=folder, check=True, timeout=600
    )
    changes = ["focus=controlled", "duration=4h"]
    server, address = served(
        "--episodes", 1, "--out", "out", *(f"--set={one}" for one in changes), scenario="macro-high"
    )
    subprocess.run([node, "controller.mjs", address], cwd=folder, check=True, timeout=120, env=os.environ)
    assert server.wait(60) == 0
    python = run("macro-high", f"{EXAMPLES / 'offload.py'}:Offload", overrides=changes)
    assert load_run(tmp_path / "out").kpis == python.kpis
    assert (python.actions["applied"] == -112).any()
