"""Nothing from a file or a public call reaches a kernel unchecked."""

import dataclasses
import shutil

import numpy as np
import pytest

from celltwin.common.errors import InputError
from celltwin.twin import Meter, Twin, snapshot_file
from celltwin.twin.loader import dump_scenario


@pytest.mark.parametrize("number", [-1, 10**6, 0.5, "one", 2**70])
@pytest.mark.parametrize(
    "call",
    [
        lambda twin, n: Meter(twin, [n]),
        lambda twin, n: twin.download(n, 1000),
        lambda twin, n: twin.wait_for(n, 0),
        lambda twin, n: twin.hand_over(n, 0),
        lambda twin, n: twin.hand_over(0, n),
        lambda twin, n: twin.ue_readings([n]),
        lambda twin, n: twin.heard_cells([n]),
        lambda twin, n: twin.settings_vector([n], ["on"]),
    ],
)
def test_a_number_that_is_no_ue_or_cell_is_refused(small, call, number):
    with pytest.raises(InputError, match="number"):
        call(Twin(small), number)


@pytest.mark.parametrize("time_ms", [2**41, float("inf"), float("nan")])
def test_a_time_beyond_the_clock_is_refused(small, time_ms):
    twin = Twin(small)
    for call in (twin.run, twin.timeout):
        with pytest.raises(InputError, match="clock ends"):
            call(time_ms)


def test_settings_written_as_a_vector_are_checked(small):
    with pytest.raises(InputError, match="tx_power_dbm of S1-1-high"):
        Twin(small).settings_vector([0], ["tx_power_dbm"]).write(np.array([np.nan]))


@pytest.mark.parametrize(
    ("table", "field", "value"),
    [
        ("link", "rates", 10**6),
        ("link", "sinr_step", -5),
        ("link", "next", 0),
        ("link", "reported", np.nan),
        ("ue", "booked_presence", 200),
        ("ue", "booked_waiting", 200),
        ("ue", "place", 2**30),
        ("ue", "file_due_ms", 0),
        ("ue", "idle", (0, -1, True)),
        ("cell", "blocks", 200),
        ("cell", "blocks", 3),
        ("cell", "tx_power_dbm", 1e9),
        ("timer", None, 0),
    ],
)
def test_a_snapshot_with_a_true_digest_and_false_state_is_refused(small, tmp_path, table, field, value):
    twin = Twin(small, {"demand.scale": 3})
    twin.run("5s")
    state = twin.snapshot()
    (state.tables[table][field] if field else state.tables[table])[:] = value
    snapshot_file.save(state, dump_scenario(twin.scenario), tmp_path / "twin.npz")
    with pytest.raises(InputError, match="not a whole snapshot"):
        Twin.load(tmp_path / "twin.npz")


def test_a_snapshot_that_has_missed_a_change_is_refused(small, tmp_path):
    twin = Twin(small, {"changes": [{"at": "1s", "cells": "S1-1", "on": False}]})
    twin.run("2s")
    snapshot_file.save(
        dataclasses.replace(twin.snapshot(), changes_made=0),
        dump_scenario(twin.scenario),
        tmp_path / "twin.npz",
    )
    with pytest.raises(InputError, match="missed"):
        Twin.load(tmp_path / "twin.npz")


def test_an_edited_snapshot_fails_its_digest(small, tmp_path):
    Twin(small).save(tmp_path / "twin.npz")
    with np.load(tmp_path / "twin.npz") as file:
        tables = dict(file)
    tables["ue"]["delivered_bits"][0] += 1
    np.savez(tmp_path / "twin.npz", **tables)
    with pytest.raises(InputError, match="digest"):
        Twin.load(tmp_path / "twin.npz")


def test_a_flipped_bit_is_refused_or_harmless(small, tmp_path):
    twin = Twin(small)
    twin.run("3s")
    twin.save(path := tmp_path / "twin.npz")
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    # The archive's directory is at its end, and has no checksum.
    for at in [*rng.integers(len(whole), size=60), *rng.integers(len(whole) - 450, len(whole), 240)]:
        damaged = bytearray(whole)
        damaged[at] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert Twin.load(path).ue_readings().tolist() == twin.ue_readings().tolist()
        except InputError:
            refused += 1
    assert refused > 100


def test_a_snapshot_moves_with_its_trace_and_refuses_an_edited_one(small, tmp_path):
    (first := tmp_path / "first").mkdir()
    trace = "time,demand\n" + "".join(f"2024-03-04 {hour:02}:00,{1 + hour}\n" for hour in range(24))
    (first / "trace.csv").write_text(trace)
    Twin(small, {"demand.trace": str(first / "trace.csv")}).save(first / "twin.npz")
    moved = shutil.move(first, tmp_path / "second")
    Twin.load(moved / "twin.npz").run("1s")
    (moved / "trace.csv").write_text(trace.replace(",24", ",99"))
    with pytest.raises(InputError, match="has changed"):
        Twin.load(moved / "twin.npz")


def test_slips_in_a_process_are_understood_or_refused(small):
    twin = Twin(small, {"antenna.model": "2d"})
    cell = twin.cells[0]
    assert cell.name.lower() in twin.cells and cell in twin.cells and "S9" not in twin.cells
    twin.set([cell], on=False)
    assert cell.settings["on"] == 0
    with pytest.raises((AttributeError, TypeError)):
        cell.on = True
    for slip, says in (
        (lambda: twin.set("S1", tx_power_dbm=[1, 2, 3]), "one number"),
        (lambda: twin.set("S1", tilt_deg=3), "no effect"),
        (lambda: twin.restore("twin.npz"), "Twin.load"),
    ):
        with pytest.raises(InputError, match=says):
            slip()


def test_a_snapshot_opens_with_its_site_table_in_a_new_place(small, tmp_path):
    (table := tmp_path / "a.csv").write_text("cell,site,x_m,y_m,azimuth\na,P,0,0,0\n")
    twin = Twin(small, {"network.sites": str(table)})
    twin.run("1s")
    twin.save(tmp_path / "twin.npz")
    moved = table.rename(tmp_path / "b.csv")
    assert Twin.load(tmp_path / "twin.npz", {"network.sites": str(moved)}).now == 1000
    with pytest.raises(InputError, match="keeps its scenario"):
        Twin.load(tmp_path / "twin.npz", {"demand.scale": 2})
