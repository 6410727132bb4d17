import pandas as pd
import pytest
from scipy import stats

from celltwin import lab
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.comparing import score_arms
from celltwin.twin.loader import load_scenario


@pytest.mark.parametrize("more", [{}, {"duration": "125s"}, {"training_window": "5s"}])
def test_a_trials_cells_and_periods_add_up_to_its_kpis(small, more):
    scenario = load_scenario(small, {"warm_up": "20s", "output.interval": "10s"} | more)
    (score,) = score_arms([Arm("a", scenario, [])], [3], lab.Workers(0), "", periods=True)["a"]
    cells, periods = score.cells, score.cell_periods
    for name in ("dl_volume_mb", "energy_kwh", "handovers"):
        assert cells[name].sum() == pytest.approx(score.kpis[name])
    assert cells["prb_utilisation"].mean() == pytest.approx(score.kpis["prb_utilisation"])
    assert cells["user_mbit"].sum() / cells["busy_s"].sum() == pytest.approx(
        score.kpis["user_throughput_mbps"]
    )
    assert cells["user_mbit"].to_numpy() == pytest.approx(8 * cells["dl_volume_mb"].to_numpy())
    for name in ("dl_volume_mb", "busy_s"):
        assert dict(periods.groupby("cell")[name].sum()) == pytest.approx(dict(cells[name]))


def test_differences_by_cell_are_paired_and_add_up(small, tmp_path):
    result = lab.compare(small, variants=["demand.scale=1.5"], seeds=4, jobs=0, out=tmp_path)
    table = pd.read_csv(tmp_path / "by_cell.csv").set_index(["kpi", "cell"]).sort_index()
    whole = result.differences.set_index("kpi")
    for kpi in ("dl_volume_mb", "energy_kwh"):
        assert table.loc[kpi, "difference"].sum() == pytest.approx(whole.loc[kpi, "difference"])
    first, other = (
        [s.cells.loc["S1-2-low", "prb_utilisation"] for s in own] for own in result.scores.values()
    )
    assert tuple(table.loc[("prb_utilisation", "S1-2-low"), ["low", "high"]]) == pytest.approx(
        stats.ttest_rel(other, first).confidence_interval()
    )


def test_cells_that_one_arm_lacks_carry_nothing_there(small):
    site = {"name": "S1", "x_m": 0, "y_m": 0}
    two = [site, {"name": "New", "x_m": 200, "y_m": 100, "azimuths_deg": [240], "carriers": ["low"]}]
    for sites, variant, fate, side in (([site], two, "added", "first"), (two, [site], "removed", "mean")):
        scenario = small | {"network": {"sites": sites}}
        result = lab.compare(scenario, variants=[{"network.sites": variant}], seeds=2, jobs=0)
        volumes = result.by_cell.query("kpi == 'dl_volume_mb'").set_index("cell")
        assert list(volumes.index[volumes["verdict"] == fate]) == ["New-1-low"]
        assert volumes.loc["New-1-low", side] == 0 != volumes.loc["New-1-low", "difference"]
        assert volumes["difference"].sum() == pytest.approx(
            result.differences.set_index("kpi").loc["dl_volume_mb", "difference"]
        )


def test_cells_outside_a_focus_are_not_taken_for_removed(small):
    table = lab.compare(small, variants=["focus=S1-1"], seeds=2, jobs=0).by_cell
    assert set(table["cell"]) == {"S1-1-low", "S1-1-high"}


def test_a_sweep_by_cell_resumes_and_leaves_no_stale_table(small_file, tmp_path):
    def sweep(**more):
        return lab.sweep(small_file, ["demand.scale=1,2"], seeds=2, out=tmp_path / "out", jobs=0, **more)

    runs, cells = sweep(), sweep(by_cell=True)
    assert len(cells) == 4 * 6 and cells.attrs["reused"] == 0
    sums = cells.groupby(["demand.scale", "seed"])["dl_volume_mb"].sum()
    assert list(sums) == pytest.approx(list(runs["dl_volume_mb"]))
    again = sweep(by_cell=True)
    assert again.attrs["reused"] == 4 and again.equals(cells)
    assert len(pd.read_csv(tmp_path / "out/by_cell.csv")) == len(cells)
    assert sweep().attrs["reused"] == 4 and not (tmp_path / "out/by_cell.csv").exists()
