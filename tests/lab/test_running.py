import json
import resource
from pathlib import Path

import pandas as pd
import pytest

from celltwin import lab

KPIS = (
    "t_min_mbps t_std_mbps user_throughput_mbps user_p5_mbps spectral_efficiency prb_utilisation dl_volume_mb"
)
COLUMNS = (
    "time cell connected_users active_users prb_utilisation dl_volume_mb offered_mb user_throughput_mbps cqi"
)


def test_a_run_writes_its_folder_and_never_over_another(cli, small_file, tmp_path):
    arguments = (
        "run",
        small_file,
        "--controller",
        "rule",
        "--seed",
        8,
        "--set",
        "output.interval=10s",
        "--out",
        "a",
    )
    outcome = cli(*arguments)
    assert outcome.status == 0 and "t_min_mbps" in outcome.out and str(Path("a/report.html")) in outcome.out
    summary, cells = (
        json.loads((tmp_path / "a/summary.json").read_text()),
        pd.read_parquet(tmp_path / "a/cells.parquet"),
    )
    assert (summary["seed"], summary["simulated_s"], summary["complete"]) == (8, 120, True)
    assert summary["warnings"] == []
    assert list(summary["kpis"])[:7] == KPIS.split() and list(cells)[:9] == COLUMNS.split()
    controlled = cells[cells["cell"].str.startswith("S1-1")].fillna(0).groupby("time")["user_throughput_mbps"]
    assert summary["kpis"]["t_min_mbps"] == pytest.approx(controlled.min().mean())
    assert summary["kpis"]["t_std_mbps"] == pytest.approx(controlled.std(ddof=0).mean())
    assert summary["kpis"]["dl_volume_mb"] == pytest.approx(cells["dl_volume_mb"].sum())
    assert cli(*arguments).status == 2
    assert cli("run", "a/scenario.toml", "--out", "b").status == 0
    assert pd.read_parquet(tmp_path / "b/cells.parquet").equals(cells)
    assert cli("run", small_file, "--trace", "a/cells.parquet", "--out", "a", "--overwrite").status == 2
    assert cli("run", small_file, "--trace", "a/cells.parquet", "--out", "b", "--overwrite").status == 0


def test_the_warm_up_is_left_out(small):
    result = lab.run(small, overrides={"warm_up": "40s"})
    later = result.cells[result.cells["time"] >= "2024-03-04 00:00:40"]
    assert result.kpis["offered_mb"] == pytest.approx(later["offered_mb"].sum())


def test_logs_agree_with_counters(small):
    result = lab.run(small, overrides={"output.events": True, "output.downloads": True})
    counts = result.events["event"].value_counts()
    assert (counts["handover"], counts["reselection"]) == (
        result.kpis["handovers"],
        result.kpis["reselections"],
    )
    assert result.downloads["complete"].sum() == result.cells["downloads"].sum()
    assert (result.downloads.query("complete")["size_mb"] == 0.3).all()


def test_zoom_takes_up_the_same_day(cli, small, tmp_path):
    day = lab.run(small, "adaptive", out=tmp_path / "day")
    assert cli("zoom", "day", "--at", "00:01", "--duration", "30s", "--out", "close").status == 0
    close = lab.load_run(tmp_path / "close").cells
    same = day.cells[day.cells["time"].between("2024-03-04 00:01:00", "2024-03-04 00:01:29")]
    assert close["time"].min() == same["time"].min() and close["bler"].notna().any()
    assert close["offered_mb"].sum() == pytest.approx(same["offered_mb"].sum())
    assert cli("zoom", "day", "--at", "05:00").status == 2


def test_a_full_disk_is_named_and_the_run_marked(spawn, small_file, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    lab.run(small_file)  # The kernels' cache must not meet the cap.
    process = spawn(
        "run",
        small_file,
        "--out",
        "out",
        "--set",
        "duration=3h",
        "--set",
        "output.events=true",
        preexec_fn=cap,
    )
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "File too large" in errors and "Traceback" not in errors
    assert not lab.load_run(tmp_path / "out").summary["complete"]


def test_the_report_draws_offline_and_keeps_names_as_text(small, chromium, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    changes = {"network.sites": [{"name": name, "x_m": 0, "y_m": 0}], "description": "</script><b>bold</b>"}
    lab.run(small, "adaptive", out=tmp_path, overrides=changes)
    page = chromium(tmp_path / "report.html")
    assert "<img src=" not in page and "<b>bold" not in page and "&lt;img src=x" in page
    assert all(
        text in page
        for text in ("RSRP at the end", "Power, by", "UEs by state", "a2_threshold_dbm", "PRB use by carrier")
    )


def test_scenarios_prints_one_that_runs(cli, tmp_path):
    assert "city-iot" in cli("scenarios").out
    (tmp_path / "mine.toml").write_text(cli("scenarios", "steering").out)
    assert lab.run(tmp_path / "mine.toml", "mlb").kpis["t_min_mbps"] > lab.run("steering").kpis["t_min_mbps"]


def test_the_bundled_days_meet_the_thesis():
    for name, thesis in (("macro-low", (5.10, 4.19)), ("macro-high", (1.73, 5.89))):
        runs = lab.compare(
            name, ["none", "rule"], seeds=range(1, 9), overrides={"focus": "controlled"}, jobs=0
        )
        figures = runs.differences.set_index("kpi").loc[["t_min_mbps", "t_std_mbps"]]
        assert tuple(figures["first"]) == pytest.approx(thesis, rel=0.2)
        assert figures["verdict"].iloc[0] == "better"
