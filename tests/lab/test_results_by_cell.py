import pytest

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
