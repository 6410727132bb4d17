"""Watts fitted to exports that were written without the twin."""

import numpy as np
import pandas as pd
import pytest

from celltwin.data.counters import read_counters
from celltwin.lab.calibration.cells import GUESSED
from celltwin.lab.calibration.measured import measure
from celltwin.lab.calibration.watts import with_units, with_watts
from celltwin.twin.loader import load_scenario
from celltwin.twin.power import radio_units
from celltwin.twin.resolved import resolve_scenario

CELLS = pd.DataFrame([(f"S1-{n}-{band}", f"S1-{n}") for n in (1, 2, 3) for band in ("high", "low")])
CELLS = CELLS.set_axis(["cell", "sector"], axis=1).assign(technology="lte")
FULL_W, IDLE_W, SLEEP_W = 520, 330, 90


def export():
    rng, time = np.random.default_rng(0), pd.date_range("2025-05-05", periods=24 * 7, freq="h")
    table = CELLS[["cell", "sector"]].merge(pd.DataFrame({"time": time}), how="cross")
    hour = table["time"].dt.hour
    on = ~(table["cell"].str.endswith("high") & hour.isin([1, 2, 3, 4]))
    prb = ((0.4 - 0.3 * np.cos((hour - 4) * np.pi / 12)) * rng.lognormal(0, 0.3, len(table))).clip(0, 1) * on
    watts = np.where(on, IDLE_W + (FULL_W - IDLE_W) * prb, SLEEP_W) * rng.normal(1, 0.01, len(table))
    watts[::50] *= 3  # A meter that catches up
    return table.assign(site="S1", prb_utilisation=prb, dl_volume_mb=9000 * prb, on=1 * on, Wh=watts)


def fit(small, table, folder):
    table.drop(columns="sector").rename(columns={"Wh": "pmConsumedEnergy"}).to_csv(
        folder / "e.csv", index=False
    )
    counters, notes = read_counters(folder / "e.csv"), []
    raw, errors = with_watts(small | {"version": 2}, folder, counters, measure(counters, CELLS, []), notes)
    units = radio_units(resolve_scenario(load_scenario(raw)))
    return np.array([unit[2:] for unit in units]), errors, notes


def test_a_cells_own_meter_gives_its_three_watts(small, tmp_path):
    watts, errors, _ = fit(small, export(), tmp_path)
    assert watts[::2] == pytest.approx(np.tile([FULL_W, IDLE_W, SLEEP_W], (3, 1)), rel=0.03)
    # One that never slept keeps the usual ratio.
    assert watts[1::2] == pytest.approx(np.tile([FULL_W, IDLE_W, 0.63 * IDLE_W], (3, 1)), rel=0.03)
    assert errors["error"] < errors["same_hour_error"]


@pytest.mark.parametrize(("by", "repeated"), [("sector", True), ("site", True), ("site", False)])
def test_a_meter_of_several_cells_counts_once(small, tmp_path, by, repeated):
    table = export()
    table["Wh"] = table.groupby([by, "time"])["Wh"].transform("sum")
    table["Wh"] = table["Wh"].where(repeated | (table["cell"] == "S1-2-low"))
    watts = fit(small, table, tmp_path)[0]
    assert watts[:, :2].mean(axis=0) == pytest.approx([FULL_W, IDLE_W], rel=0.05)
    assert (watts[::2, 1] - watts[::2, 2]).mean() == pytest.approx(IDLE_W - SLEEP_W, rel=0.05)


def test_the_users_own_watts_win_and_an_impossible_counter_is_left_out(small, tmp_path):
    own = small | {"energy": {"units": {"low": {"idle_w": 102}}}}
    assert fit(own, export(), tmp_path)[0][1] == pytest.approx([200, 102, 0.63 * 102])
    watts, errors, notes = fit(small, export().eval("Wh = Wh / 1000"), tmp_path)
    assert errors is None and "far from any radio's" in notes[1] and (watts[:, 0] < 300).all()


def test_carriers_at_a_guessed_frequency_do_not_share_a_unit(small):
    same = small | {"carriers": dict.fromkeys(("high", "low"), small["carriers"]["high"])}
    for marks, units in (("band frequency_mhz", 6), ("azimuth_deg", 3)):
        raw = with_units(same, CELLS.assign(**{GUESSED: marks}))
        assert len(list(radio_units(resolve_scenario(load_scenario(raw))))) == units
