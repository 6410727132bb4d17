"""celltwin removes or replaces only what it wrote."""

import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from celltwin import lab
from celltwin.bridge import Controller
from celltwin.common.errors import InputError
from celltwin.lab.errors import WorkError
from celltwin.lab.output.folders import Folder, output_folder

RELEASED_RUN = Path(__file__).parents[1] / "formats" / "run-1"
SHORT = ("--set", "duration=20s")
COMMANDS = {
    "run": ((*SHORT,), "scenario.toml"),
    "compare": ((*SHORT, "--variant", "demand.scale=2", "--seeds", 1, "--jobs", 1), "comparison.json"),
    "sweep": ((*SHORT, "--jobs", 1), "sweep.csv"),
    "outage": ((*SHORT, "--cells", "S1-1", "--runs", 0, "--seeds", 1, "--jobs", 1), "traffic.csv"),
    "tune": ((*SHORT, "--runs", 12, "--seeds", 1, "--jobs", 1), "tuning.json"),
}


def contents(folder, private=False):
    paths = [path for path in Path(folder).rglob("*") if private or ".celltwin" not in path.parts]
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in paths}


def write(folder, **files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def saved_later(path, text):
    path.write_text(text)
    os.utime(path, (time.time() + 60,) * 2)


class Failing(Controller):
    def __init__(self, error):
        self.error = error

    def act(self, observation):
        if observation.step == 3:
            raise self.error


class Dimming(Controller):
    def act(self, observation):
        return {"tx_power_dbm": 40 - observation.step % 3}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_its_own_files_and_no_others(cli, small_file, tmp_path, name):
    options, own = COMMANDS[name]
    arguments, out = (name, small_file, *options, "--out", "out", "--overwrite"), tmp_path / "out"
    write(out, **{own: "mine", "notes.txt": "mine", ".lock": "mine"})
    before = contents(out, private=True)
    refused = cli(*arguments)
    assert refused.status == 2 and own in refused.err and contents(out, private=True) == before
    (out / own).unlink()
    assert cli(*arguments).status == 0
    first = contents(out)
    assert cli(*arguments, "--seed", 5).status == 0
    second = contents(out)
    assert set(second) == set(first)
    assert second[own] != first[own] and second["notes.txt"] == second[".lock"] == b"mine"
    (out / own).write_bytes(second[own] + b"\n")
    before = contents(out, private=True)
    refused = cli(*arguments)
    assert refused.status == 2 and "has been edited" in refused.err and contents(out, private=True) == before


def test_no_input_is_replaced_even_if_celltwin_wrote_it(cli, small, small_file, tmp_path):
    lab.run(small, Dimming(), out=tmp_path / "r")
    write(tmp_path, **{"child.toml": 'extends = "r/scenario.toml"'})
    before = contents(tmp_path / "r", private=True)
    for arguments in (
        ("run", "r/scenario.toml"),
        ("run", "r", "--controller", "rule"),
        ("run", "child.toml", "--controller", "rule"),
        ("run", small_file, "--controller", "r/actions.parquet"),
        ("run", small_file, "--trace", "r/cells.parquet"),
        ("serve", small_file, "--trace", "r/cells.parquet", "--listen", "tcp://127.0.0.1:0"),
        ("zoom", "r"),
    ):
        refused = cli(*arguments, "--out", tmp_path / "r", "--overwrite")
        assert refused.status == 2 and "is an input" in refused.err, arguments
    assert contents(tmp_path / "r", private=True) == before
    for _ in range(2):
        assert cli("zoom", "r", "--duration", "1s", "--out", "r/close", "--overwrite").status == 0


@pytest.mark.parametrize("error", [RuntimeError("no"), KeyboardInterrupt()])
def test_a_failed_rerun_leaves_the_earlier_results_whole(small, tmp_path, error):
    lab.run(small, out=tmp_path, overrides={"output.events": True})
    before = contents(tmp_path)
    with pytest.raises(type(error)) as caught:
        lab.run(small, Failing(error), out=tmp_path, overwrite=True)
    rerun = tmp_path / ".celltwin/rerun"
    assert contents(tmp_path) == before and str(rerun) in caught.value.__notes__[0]
    assert lab.load_run(rerun).summary["simulated_s"] == 30
    again = lab.run(small, out=tmp_path, seed=2, overwrite=True)
    assert again.folder == tmp_path and again.cells.equals(lab.run(small, seed=2).cells)
    assert set(before) - set(contents(tmp_path)) == {"events.parquet"} and not rerun.exists()


def test_a_replaced_run_never_shows_the_rows_of_the_next(small, tmp_path):
    first = lab.run(small, out=tmp_path, overrides={"output.events": True})
    lab.run(small, out=tmp_path, overrides={"output.events": True}, seed=2, overwrite=True)
    assert first.cells.equals(lab.run(small).cells)
    with pytest.raises(InputError, match="no longer holds this run"):
        first.table("events")


def test_a_folder_without_a_record_is_replaced_but_for_the_users_files(small, tmp_path):
    old = shutil.copytree(RELEASED_RUN, tmp_path / "old", copy_function=shutil.copy)
    edited, reported = (shutil.copytree(old, tmp_path / name) for name in ("edited", "reported"))
    write(old, **{"notes.txt": "mine"})
    lab.run(small, out=old, seed=7, overwrite=True)
    assert lab.load_run(old).summary["seed"] == 7 and (old / "notes.txt").read_text() == "mine"
    saved_later(edited / "scenario.toml", (edited / "scenario.toml").read_text() + "# mine")
    write(reported, **{"report.html": "<!doctype html><title>Mine</title>"})
    for folder in (edited, reported):
        before = contents(folder, private=True)
        with pytest.raises(InputError, match="never replaced"):
            lab.run(small, out=folder, overwrite=True)
        assert contents(folder, private=True) == before


def test_training_replaces_its_stages_and_not_the_users_folders(small, tmp_path):
    options = {"out": tmp_path, "options": {"iterations": 2, "hidden": [8], "episodes": 2}, "jobs": 1}
    lab.train("memo", small, keep_after=[1], **options)
    shutil.copytree(tmp_path / "after-1", tmp_path / "after-1-best")
    write(tmp_path, **{"after-meeting/notes.txt": "mine", "after-1/notes.txt": "mine"})
    before = contents(tmp_path)
    lab.train("memo", small, seed=1, overwrite=True, **options)
    after = contents(tmp_path)
    assert set(before) - set(after) == {"after-1/policy.json", "after-1/weights.safetensors"}
    changed = {name for name in after if after[name] != before[name]}
    assert changed == {"policy.json", "weights.safetensors", "curve.csv", "report.html"}
    with pytest.raises(InputError, match="is an input"):
        lab.train("finetune", small, start=tmp_path, out=tmp_path, overwrite=True)


def test_serving_replaces_its_episodes_and_not_the_users_files(small, tmp_path):
    def serve(episodes):
        def join(address):
            threading.Thread(target=lab.attach, args=("none", address), daemon=True).start()

        options = {"out": tmp_path, "overwrite": True, "on_listen": join, "overrides": {"duration": "20s"}}
        return lab.serve(small, "tcp://127.0.0.1:0", episodes=episodes, **options)

    write(tmp_path, **{"episode-ideas.txt": "mine"})
    serve(3)
    runs = serve(2)
    assert [run.folder.name for run in runs if len(run.cells)] == ["episode-1", "episode-2"]
    assert sorted(path.name for path in tmp_path.glob("episode*")) == [
        "episode-1",
        "episode-2",
        "episode-ideas.txt",
    ]


def test_calibration_keeps_hand_made_and_edited_tables(cli, tmp_path):
    load = 0.3 + 0.2 * np.sin(np.arange(12) / 2)
    columns = {"time": pd.date_range("2025-05-05", periods=12, freq="15min"), "cell": "Mill_1"}
    pd.DataFrame(columns | {"prb_utilisation": load, "dl_volume_mb": 900 * load}).to_csv(
        "export.csv", index=False
    )
    write(tmp_path, **{"sites.csv": "cell,site,sector,band,x_m\n"})
    before = contents(tmp_path, private=True)
    for more in ((), ("--overwrite",)):
        refused = cli("calibrate", "export.csv", "--out", ".", *more)
        assert refused.status == 2 and "sites.csv" in refused.err and "--overwrite" not in refused.err
    assert contents(tmp_path, private=True) == before
    assert cli("calibrate", "export.csv", "--out", "fit").status == 0
    pd.read_csv("fit/cells.csv").assign(bandwidth_mhz=15).to_csv("fit/cells.csv", index=False)
    edited, again = (
        Path("fit/cells.csv").read_bytes(),
        ("calibrate", "export.csv", "--out", "fit", "--overwrite"),
    )
    assert cli(*again, "--cells", "fit/cells.csv").status == 0
    assert cli(*again).status == cli(*again, "--cells", "fit/sites.csv").status == 2
    assert (
        Path("fit/cells.csv").read_bytes() == edited
        and pd.read_csv("fit/sites.csv")["bandwidth_mhz"][0] == 15
    )
    assert lab.run("fit/scenario.toml").summary["complete"]


def test_a_sweep_in_which_every_run_fails_keeps_the_earlier_table(small, tmp_path):
    lab.sweep(small, out=tmp_path / "out", jobs=0)
    code = "from celltwin.bridge import Controller\nclass Bad(Controller):\n    def act(self, seen): 1 / 0"
    write(tmp_path, **{"bad.py": code})
    before = contents(tmp_path / "out")
    for overwrite in (False, True):
        with pytest.raises(WorkError, match="Every run failed"):
            lab.sweep(
                small, controllers=[tmp_path / "bad.py"], out=tmp_path / "out", overwrite=overwrite, jobs=0
            )
        assert contents(tmp_path / "out") == before


def filled(out, text, **options):
    with output_folder(out, ["a.csv", "b.json"], **options) as folder:
        write(folder, **{"a.csv": text, "b.json": text})


def test_a_file_edited_during_a_rerun_is_kept(tmp_path):
    filled(tmp_path, "old")
    with (
        pytest.raises(InputError, match="while the command ran"),
        output_folder(tmp_path, ["a.csv", "b.json"], overwrite=True) as folder,
    ):
        write(folder, **{"a.csv": "new", "b.json": "new"})
        write(tmp_path, **{"b.json": "mine"})
    assert contents(tmp_path) == {"a.csv": b"old", "b.json": b"mine"}


def test_a_file_that_cannot_be_moved_undoes_the_whole_replacement(tmp_path, monkeypatch):
    def replace(path, target):
        if path == tmp_path / "b.json":  # As on Windows, while a spreadsheet has it open.
            raise PermissionError(13, "in use", str(path))
        os.replace(path, target)  # noqa: PTH105

    filled(tmp_path, "old")
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(Path, "replace", replace)
        filled(tmp_path, "new", overwrite=True)
    assert contents(tmp_path) == {"a.csv": b"old", "b.json": b"old"}
    filled(tmp_path, "new", overwrite=True)
    assert contents(tmp_path) == {"a.csv": b"new", "b.json": b"new"}


def test_what_a_killed_command_left_is_its_own_until_edited(tmp_path):
    with Folder(tmp_path / "live", ["a.csv", "b.json"]) as folder:
        write(folder.work, **{"a.csv": "old", "b.json": "old"})
        folder.pin("a.csv")
        ignored = shutil.ignore_patterns("lock")
        killed, edited, reported = (
            shutil.copytree(folder.work, tmp_path / name, ignore=ignored) for name in "ker"
        )
    filled(killed, "new", overwrite=True)
    assert contents(killed) == {"a.csv": b"new", "b.json": b"new"}
    write(reported, **{"report.html": "mine"})
    with pytest.raises(InputError, match="never replaced"):
        filled(reported, "new", overwrite=True)
    write(edited, **{"a.csv": "mine"})
    with pytest.raises(InputError, match="has been edited"):
        filled(edited, "new", overwrite=True)


@pytest.mark.parametrize(("plan", "taken_up"), [("same", True), ("other", False)])
def test_an_interrupted_rerun_resumes_only_with_the_same_plan(tmp_path, plan, taken_up):
    filled(tmp_path, "old")
    with (
        pytest.raises(KeyboardInterrupt),
        output_folder(tmp_path, ["a.csv"], overwrite=True, plan="same") as folder,
    ):
        write(folder, **{"a.csv": "half"})
        raise KeyboardInterrupt
    with output_folder(tmp_path, ["a.csv"], overwrite=True, plan=plan) as folder:
        assert (folder / "a.csv").exists() == taken_up


def test_a_newer_or_damaged_record_is_refused(tmp_path):
    filled(tmp_path, "old")
    record = tmp_path / ".celltwin/files.json"
    for text, says in (
        (record.read_text().replace('"version": 1', '"version": 2'), "Upgrade"),
        ("{", "Delete it"),
    ):
        record.write_text(text)
        with pytest.raises(InputError, match=says):
            filled(tmp_path, "new", overwrite=True)


def test_an_edit_that_copying_hides_is_kept_aside_even_after_a_failed_rerun(small, tmp_path, capsys):
    old = shutil.copytree(RELEASED_RUN, tmp_path / "old", copy_function=shutil.copy)
    edited = (old / "scenario.toml").read_text() + "# mine"
    write(old, **{"scenario.toml": edited, "scenario.kept.toml": "mine too"})
    with pytest.raises(RuntimeError):
        lab.run(small, Failing(RuntimeError()), out=old, overwrite=True)
    for seed in (1, 2):
        lab.run(small, out=old, seed=seed, overwrite=True)
    kept = {path.name: path.read_text() for path in old.glob("*.kept*")}
    assert kept == {"scenario.kept.toml": "mine too", "scenario.kept-2.toml": edited}
    assert capsys.readouterr().err.count("kept as scenario.kept-2.toml") == 1
