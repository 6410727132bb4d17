import json
import shutil
import tomllib
import warnings

import numpy as np
import pandas as pd
import pytest

from celltwin import lab
from celltwin.common.errors import InputError
from celltwin.data.counters import read_counters
from celltwin.lab.calibration.cells import describe_cells
from celltwin.lab.calibration.naming import guess_from_names
from celltwin.lab.calibration.widths import Widths
from celltwin.twin.layout import lay_out
from celltwin.twin.loader import load_scenario
from celltwin.twin.plausible import plausible_twin


def export(path, days=6):
    """Processor sharing with a PRB floor, written without the twin. Sector 1's shares change on day 3."""
    rng, time = np.random.default_rng(0), pd.date_range("2025-05-05", periods=24 * days, freq="h")
    curve = 0.55 - 0.42 * np.cos(2 * np.pi * (time.hour - 5) / 24)
    rows = []
    for sector, peak_mbps in enumerate((30, 18, 24), 1):
        mbps = peak_mbps * curve * rng.lognormal(0, 0.15, len(time))
        share = np.where((sector == 1) & (time.day >= 7), 0.55, 0.8)
        for number, own_mbps, capacity_mbps in (
            (sector, mbps * share, 40),
            (sector + 3, mbps * (1 - share), 22),
        ):
            load = (own_mbps / capacity_mbps).to_numpy().clip(0, 0.95)
            columns = {
                "prb_utilisation": 0.05 + 0.95 * load,
                "dl_volume_mb": own_mbps * 450,
                "connected_users": 2 + 1.5 * own_mbps,
            }
            rows.append(
                pd.DataFrame(
                    {
                        "time": time,
                        "cell": f"Mill_{number}",
                        "user_throughput_mbps": 0.8 * capacity_mbps * (1 - load),
                    }
                    | columns
                )
            )
    pd.concat(rows).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    return lab.calibrate(export(folder / "export.csv"), out=folder / "fit")


def test_it_recovers_a_known_network_and_its_step(fitted):
    held_out = fitted.results["held_out"]
    assert held_out["prb_mae_points"] < min(2.5, held_out["same_hour"]["prb_mae_points"])
    assert (
        fitted.cells["quality_offset_db"].abs().max() < 8 and fitted.cells["throughput_factor"].nunique() == 1
    )
    assert held_out["throughput_median_error"] < 0.1 and held_out["connected_median_error"] < 0.1
    assert fitted.cells["overhead"].to_numpy() == pytest.approx(0.05, abs=0.04)
    assert [(step["sector"], step["time"][:10]) for step in fitted.results["steps_in_shares"]] == [
        ("Mill-1", "2025-05-07")
    ]


def test_twins_of_other_widths_carry_the_same_traffic_at_the_same_load(fitted):
    evening = {"start": "2025-05-09T17:00:00", "duration": "1h", "training_window": "10min"}
    scenario = load_scenario(fitted.scenario, evening)
    twins = [plausible_twin(scenario, number) for number in range(1, 9)]
    total_mhz = [lay_out(one).cells["bandwidth_mhz"].sum() for one in twins]
    assert min(total_mhz) <= 0.75 * max(total_mhz)
    best, narrowest = (
        lab.run(one).kpis["prb_utilisation"] for one in (scenario, twins[np.argmin(total_mhz)])
    )
    assert narrowest == pytest.approx(best, rel=0.15)


def test_close_sites_have_the_coverage_of_distant_ones(fitted):
    """Or twins with thicker walls would push their users to a low band."""
    close = tomllib.loads(fitted.scenario.read_text())["network"]["planned_walls_db"]
    below_deg = 14.9 - np.degrees(np.arctan(32 / (0.38 * 500)))
    assert close == pytest.approx(15 - 12 * (below_deg / 10) ** 2, abs=0.1)  # TR 36.814's vertical pattern


def test_a_carrier_that_seems_over_20_mhz_holds_the_others_down():
    def likeliest(*fitted_mhz):
        together = np.full((2, 2), 0.25**2)
        return Widths.weighed(np.arange(2), np.full(2, 1800), np.array(fitted_mhz), together).choices_mhz[0]

    assert list(likeliest(40, 19)) == [20, 10] and list(likeliest(20, 19)) == [20, 20]


def test_a_sectors_own_daily_swing_is_fitted(tmp_path):
    table = pd.read_csv(export(tmp_path / "export.csv", days=3), parse_dates=["time"])
    worse = table["cell"].isin(["Mill_2", "Mill_5"]) & table["time"].dt.hour.between(9, 12)
    table.loc[worse, "prb_utilisation"] *= 1.3
    table.loc[worse, "user_throughput_mbps"] /= 1.5
    table.to_csv(tmp_path / "export.csv", index=False)
    groups = load_scenario(lab.calibrate(tmp_path / "export.csv", out=tmp_path / "fit").scenario).ues
    assert groups["Mill_2"].hourly_offset_db[10] < groups["Mill_3"].hourly_offset_db[10] - 1


def test_its_scenario_runs_and_says_what_was_guessed(fitted, chromium):
    result = lab.run(fitted.scenario, overrides={"duration": "3h"})
    assert result.cells["time"].min() == pd.Timestamp("2025-05-09")
    assert "guess of site, sector, band" in result.summary["notes"][0]
    assert "Mill_4: PRB use" in chromium(fitted.scenario.with_name("report.html"))


def test_recorded_shutdowns_keep_their_hours_from_any_start_and_on_later_nights(tmp_path):
    table = pd.read_csv(export(tmp_path / "export.csv", days=2), parse_dates=["time"])
    table.loc[(table["cell"] == "Mill_4") & table["time"].dt.hour.isin([1, 2, 3]), table.columns[2:]] = 0
    table.to_csv(tmp_path / "export.csv", index=False)
    fit = lab.calibrate(tmp_path / "export.csv", out=tmp_path / "fit")
    for start in ("2025-05-05T02:00:00", "2025-05-06T18:00:00"):
        cells = lab.run(fit.scenario, overrides={"start": start, "duration": "3d", "demand.scale": 0.1}).cells
        off = cells[(cells["prb_utilisation"] < 1e-4) & (cells["asleep"] > 0.999)]
        assert set(off["cell"]) == {"Mill_4"} and set(off["time"].dt.hour) == {1, 2, 3}
        assert len(off) == 9


def test_held_out_counters_reach_only_the_final_fit(tmp_path):
    table = pd.read_csv(export(tmp_path / "a.csv", days=1))
    table.loc[table["time"] >= "2025-05-05 16", ["prb_utilisation", "user_throughput_mbps"]] = np.nan
    table.to_csv(tmp_path / "blank.csv", index=False)
    scores = []
    for prb in (0, 1):  # The two errors add up to 100 points only if the same is predicted for both.
        table.fillna({"prb_utilisation": prb}).to_csv(tmp_path / f"{prb}.csv", index=False)
        scores.append(lab.calibrate(tmp_path / f"{prb}.csv", out=tmp_path / str(prb)))
    assert sum(one.results["held_out"]["prb_mae_points"] for one in scores) == pytest.approx(100)
    assert scores[0].results["unexplained_cells"] and not scores[0].cells["overhead"].equals(
        scores[1].cells["overhead"]
    )


@pytest.fixture(scope="module")
def busier(tmp_path_factory):
    """A day of the same network with 25 % more traffic, in which sector 2's carriers have swapped some."""
    table = pd.read_csv(
        export(tmp_path_factory.mktemp("busier") / "export.csv", days=1), parse_dates=["time"]
    )
    table["dl_volume_mb"] *= 1.25 * table["cell"].map({"Mill_2": 0.8, "Mill_5": 1.8}).fillna(1)
    capacity_mbps = np.where(table["cell"].str[-1] <= "3", 40, 22)
    load = (table["dl_volume_mb"] / 450 / capacity_mbps).clip(0, 0.95)
    table = table.assign(
        prb_utilisation=0.05 + 0.95 * load, user_throughput_mbps=0.8 * capacity_mbps * (1 - load)
    )
    return table[table["time"].dt.hour.isin([3, 4, 5, 11, 12, 16, 17, 18])]


def test_it_predicts_from_each_cells_volume_alone(fitted, busier, cli, tmp_path, chromium):
    busier.assign(prb_utilisation=0.5, user_throughput_mbps=1).to_csv(tmp_path / "told.csv", index=False)
    outcome = cli("predict", fitted.scenario.parent, "told.csv", "--given", "cell", "--out", "out")
    assert outcome.status == 0, outcome.err
    found = pd.read_parquet(tmp_path / "out/predictions.parquet")
    both = busier.merge(found, on=["time", "cell"], suffixes=("_true", ""), validate="1:1")
    assert len(both) == len(found) == len(busier)
    assert (both["prb_utilisation"] - both["prb_utilisation_true"]).abs().mean() < 0.03
    assert (both["user_throughput_mbps"] / both["user_throughput_mbps_true"] - 1).abs().median() < 0.15
    for name in ("prb_utilisation", "user_throughput_mbps"):
        assert both[name].between(both[f"{name}_low"], both[f"{name}_high"]).all()
        assert both[f"{name}_true"].between(both[f"{name}_low"], both[f"{name}_high"]).mean() > 0.7
    assert "Mill_1: PRB use" in chromium(tmp_path / "out/report.html")


def test_told_a_sectors_volume_it_gives_a_sleeping_carriers_users_to_the_other(fitted, busier, tmp_path):
    night = busier[busier["time"].dt.hour == 3][["time", "cell", "dl_volume_mb"]]
    night = night.assign(on=(night["cell"] != "Mill_6") * 1)
    night.assign(dl_volume_mb=night["dl_volume_mb"] * night["on"]).to_csv(tmp_path / "night.csv", index=False)
    found = lab.predict(fitted.scenario, tmp_path / "night.csv").set_index("cell")
    assert found.loc["Mill_6", "prb_utilisation"] == 0 and np.isnan(
        found.loc["Mill_6", "user_throughput_mbps"]
    )
    told_mb = night.set_index("cell")["dl_volume_mb"]["Mill_3"]
    assert found.loc["Mill_3", "dl_volume_mb"] == pytest.approx(told_mb, rel=0.15)


def test_busy_hours_alone_are_not_taken_for_days_nor_a_days_total_for_an_hour(fitted, tmp_path):
    table = pd.read_csv(export(tmp_path / "all.csv", days=3), parse_dates=["time"])
    evenings, first_day = table[table["time"].dt.hour == 17], table[table["time"].dt.day == 5]
    totals = first_day.groupby("cell").agg({"time": "min", "dl_volume_mb": "sum", "prb_utilisation": "mean"})
    for told, span in ((evenings, "1h"), (totals.reset_index(), "1d")):
        told.to_csv(tmp_path / "told.csv", index=False)
        found = lab.predict(fitted.scenario, tmp_path / "told.csv", given="cell")
        assert found["prb_utilisation"].mean() == pytest.approx(told["prb_utilisation"].mean(), abs=0.04)
        assert f"taken as that of {span}" in " ".join(found.attrs["notes"]) and not found.attrs["warnings"]
    assert (
        "carries only"
        in lab.predict(fitted.scenario, tmp_path / "told.csv", period="1h").attrs["warnings"][0]
    )


def test_predict_refuses_what_is_not_its_network(fitted, busier, tmp_path):
    busier.assign(cell="Weir_" + busier["cell"].str[-1]).to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(InputError, match=r"none of its cells, Weir_1.*is in the fit"):
        lab.predict(fitted.scenario.parent, tmp_path / "other.csv")
    with pytest.raises(InputError, match=r"there is no calibration\.json"):
        lab.predict(tmp_path, tmp_path / "other.csv")
    newer = shutil.copytree(fitted.scenario.parent, tmp_path / "newer")
    (newer / "calibration.json").write_text(json.dumps(fitted.results | {"version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        lab.predict(newer, tmp_path / "other.csv")


def test_a_full_cell_slows_down_and_its_users_give_some_up(fitted):
    evening = {
        "start": "2025-05-09T17:00:00",
        "duration": "10min",
        "warm_up": "1min",
        "output.interval": "5min",
    }
    result = lab.run(fitted.scenario, overrides=evening | {"demand.scale": 2.4})
    full = result.cells[result.cells["prb_utilisation"] > 0.97]
    assert len(full) and full["user_throughput_mbps"].median() > 1 and result.kpis["dropped_mb"] == 0
    assert result.kpis["unserved_mb"] > 0.02 * result.kpis["offered_mb"]


def test_a_daily_export_with_only_volume_and_prb_use_takes_what_the_user_knows(tmp_path):
    hourly = pd.read_csv(export(tmp_path / "export.csv", days=9), parse_dates=["time"])
    days = hourly.groupby([hourly["time"].dt.floor("D"), "cell"])
    days.agg({"dl_volume_mb": "sum", "prb_utilisation": "mean"}).to_csv(tmp_path / "daily.csv")
    known = ["settings.a3_offset_db=4", "link.idle_interference=0.3", "propagation.model=38901_uma"]
    known += ["carriers.layer2.bandwidth_mhz=15"]
    with warnings.catch_warnings(action="error"):
        fit = lab.calibrate(tmp_path / "daily.csv", out=tmp_path / "fit", overrides=known, day_shape="office")
    written = tomllib.loads(fit.scenario.read_text())
    assert fit.results["held_out"]["prb_mae_points"] < 3 and "office pattern" in " ".join(
        fit.results["notes"]
    )
    assert (written["settings"]["a3_offset_db"], written["link"]["idle_interference"]) == (4, 0.3)
    assert list(fit.cells["bandwidth_mhz"][3:]) == [15] * 3
    assert written["demand"]["pattern"] == "office" and "a3_offset_db" not in written["fit"]["assumed"]
    with pytest.raises(InputError, match="overhead is fitted for each cell"):
        lab.calibrate(tmp_path / "daily.csv", out=tmp_path / "other", overrides=["settings.overhead=0.1"])


def test_it_finds_aggregation_and_widths_in_a_hidden_twins_counters(tmp_path):
    users = {
        "per_sector": 60,
        "offered_mbps": 0.5,
        "file_mb": 1,
        "camping": {"a": 0.8, "b": 0.2},
        "max_carriers": 2,
    }
    hidden = {
        "fidelity": "flow",
        "duration": "2d",
        "training_window": "2min",
        "network": {"sites": 1},
        "carriers": {
            name: {"frequency_mhz": 1800, "bandwidth_mhz": mhz} for name, mhz in (("a", 20), ("b", 5))
        },
        "ues": {"all": users | {"movement": "random"}},
        "demand": {"pattern": "residential"},
        "output": {"interval": "1h"},
    }
    cells = lab.run(hidden).cells[
        ["time", "cell", "dl_volume_mb", "prb_utilisation", "user_throughput_mbps", "cqi"]
    ]
    numbers = cells["cell"].str[3].astype(int) + 3 * cells["cell"].str.endswith("b")
    cells.assign(cell="Weir_" + numbers.astype(str)).to_csv(tmp_path / "x.csv", index=False)
    fit = lab.calibrate(tmp_path / "x.csv", out=tmp_path / "fit")
    assert fit.cells["secondary"].all() and fit.cells["aggregating_share"][:3].mean() > 0.6
    widths_mhz = fit.cells.groupby("band")["bandwidth_mhz"].first().tolist()
    assert widths_mhz[0] >= 15 and widths_mhz[1] <= 10  # Aggregation hides how the sum divides.


def test_an_edited_cells_file_is_read_back(cli, tmp_path):
    assert cli("calibrate", export(tmp_path / "export.csv", days=1), "--out", "fit").status == 0
    cells = pd.read_csv(tmp_path / "fit/cells.csv")
    cells = cells.assign(
        band=["L1800"] * 3 + ["L800"] * 3, frequency_mhz=np.nan, guessed="", a3_offset_db=4.5
    )
    cells.iloc[::-1].rename(columns=str.upper).to_csv(
        tmp_path / "fit/cells.csv", index=False, sep=";", decimal=","
    )
    edited = (tmp_path / "fit/cells.csv").read_text()
    outcome = cli("calibrate", "export.csv", "--cells", "fit/cells.csv", "--out", "fit", "--overwrite")
    assert outcome.status == 0 and "guess" not in outcome.out, outcome.err
    assert "a3_offset_db = 4.5" in (tmp_path / "fit/scenario.toml").read_text()
    assert list(pd.read_csv(tmp_path / "fit/sites.csv")["frequency_mhz"]) == [1800] * 3 + [800] * 3
    assert (tmp_path / "fit/cells.csv").read_text() == edited


@pytest.mark.parametrize(
    ("names", "sectors"),
    [
        ("A_1 A_2 A_3 A_4 A_5 A_6", "123123"),
        ("K7_11 K7_12 K7_21 K7_23", "1213"),
        ("X_L18_1 X_L26_1 X_L18_2", "112"),
    ],
)
def test_sectors_are_guessed_from_names(names, sectors):
    guess = guess_from_names(names.split())
    assert "".join(guess["sector"].str[-1]) == sectors and not guess.duplicated().any()


def test_nr_and_tdd_cells_are_built_and_fitted_as_such(tmp_path):
    table = pd.read_csv(export(tmp_path / "export.csv", days=2))
    is_nr = table["cell"].str[-1].astype(int) > 3
    table["band"] = np.where(is_nr, "n78", "B40")
    table.loc[is_nr, ["dl_volume_mb", "user_throughput_mbps"]] *= 15
    table.to_csv(tmp_path / "export.csv", index=False)
    fit = lab.calibrate(tmp_path / "export.csv", out=tmp_path / "fit")
    bands = lay_out(load_scenario(fit.scenario)).bands
    assert [(band.air.technology, band.prbs, bool(band.air.tdd)) for band in bands] == [
        ("lte", 100, True),
        ("nr", 273, True),
    ]
    assert fit.results["held_out"]["prb_mae_points"] < 5


def test_timing_advance_gives_the_spacing_and_the_layer_that_reaches_furthest(tmp_path):
    table = pd.read_csv(export(tmp_path / "export.csv", days=1))
    table["timing_advance_m"] = np.where(table["cell"].str[-1] <= "3", 1000, 1280)
    pd.concat([table, table.assign(cell=table["cell"].str.replace("Mill", "Weir"))]).to_csv(
        tmp_path / "two.csv", index=False
    )
    cells = describe_cells(read_counters(tmp_path / "two.csv"), None, [])
    assert cells.groupby("band")["frequency_mhz"].first().tolist() == [1800, 900]
    assert np.hypot(np.ptp(cells["x_m"]), np.ptp(cells["y_m"])) == pytest.approx(1140 / 0.38, rel=0.01)
