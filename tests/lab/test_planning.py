import json
import math
import re

import numpy as np
import pandas as pd
import pytest

from celltwin import lab
from celltwin.common.errors import InputError
from celltwin.lab.planning.busy_hour import BusyHour
from celltwin.lab.planning.costs import read_offers, table_of, usual_offers
from celltwin.lab.planning.growth import growth_of
from celltwin.twin.loader import load_scenario
from celltwin.twin.resolved import resolve_scenario

# One carrier whose rate no neighbour changes: PRB use is then in proportion to demand.
LINEAR = {
    "duration": "10min",
    "fidelity": "flow",
    "network": {
        "sites": [
            {"name": name, "x_m": 9000 * n, "y_m": 0, "azimuths_deg": [0]} for n, name in enumerate("ABC")
        ]
    },
    "carriers": {"L1800": {"frequency_mhz": 1800, "bandwidth_mhz": 10}},
    "antenna": {"model": "2d"},
    "propagation": {"shadowing_db": 0, "penetration_db": 0},
    "ues": {
        name: {"positions_m": [[9000 * n + x, 60] for x in range(20)], "offered_mbps": mbps, "file_mb": 1}
        for n, (name, mbps) in enumerate({"a": 3.6, "b": 2.0, "c": 0.5}.items())
    },
}
CHEAP = "fix,carrier,bandwidth_mhz,cost\nwiden,L1800,15,10\nadd,L2600,20,50\nsplit,,,200\n"


def busy_prb(scenario, folder):
    return lab.run(scenario, out=folder).cells.groupby("cell", observed=True)["prb_utilisation"].mean()


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    (folder / "offers.csv").write_text(CHEAP)
    return lab.plan(LINEAR, growth="30%", costs=folder / "offers.csv", seeds=3, out=folder / "out", jobs=0)


def test_the_month_is_that_of_compound_growth(planned, tmp_path):
    now = busy_prb(LINEAR, tmp_path)
    assert now["A-1-L1800"] > 0.8 > now["B-1-L1800"]
    cells = pd.read_parquet(planned.folder / "congestion.parquet").set_index("cell")
    expected = 12 * math.log(0.8 / now["B-1-L1800"]) / math.log(1.3)
    b = cells.loc["B-1-L1800"]
    assert b["month"] == pytest.approx(expected, abs=2) and b["month_low"] <= b["month"]
    assert cells.loc["A-1-L1800", "month"] == 0 and pd.isna(cells.loc["C-1-L1800", "month"])


def test_the_fixes_are_the_cheapest_and_come_in_time(planned):
    # A needs twice its capacity by the end, which widening alone does not give. B needs a tenth more.
    fixes = pd.read_parquet(planned.folder / "fixes.parquet")
    assert fixes[["sector", "fix", "cost"]].values.tolist() == [["A-1", "add", 50], ["B-1", "widen", 10]]
    due = planned.congestion.set_index("sector")["month"][fixes["sector"]].to_numpy(int)
    assert (fixes["month"] <= due).all() and (fixes["month"] >= due - 4).all()
    assert set(planned.sectors["target"]) == {"holds"}


def test_its_scenario_holds_the_target_and_is_its_variants_at_the_last_demand(planned, tmp_path):
    stored = load_scenario(planned.folder / "scenario.toml")
    assert stored.demand.scale == pytest.approx(1.69)
    assert busy_prb(stored, tmp_path).max() < 0.8
    lines = [line for variant in planned.fixes["variant"] for line in variant.split("; ")]
    assert load_scenario(LINEAR, lines).sectors == stored.sectors


def test_the_report_draws(planned, chromium):
    assert "missed by 1 today" in chromium(planned.folder / "report.html")


def test_an_unused_carrier_is_filled_before_anything_is_bought():
    low = {"L800": {"frequency_mhz": 800, "bandwidth_mhz": 10}}
    changes = {"ues.a.offered_mbps": 3.8, "ues.b.offered_mbps": 0.5}
    result = lab.plan(
        LINEAR | {"carriers": LINEAR["carriers"] | low},
        growth=0,
        months=0,
        seeds=2,
        overrides=changes,
        jobs=0,
    )
    assert result.fixes[["sector", "fix"]].values.tolist() == [["A-1", "rebalance"]]


def test_a_plan_without_fixes_shows_no_gain():
    result = lab.plan(
        LINEAR, growth=0.1, months=6, seeds=2, target=0.9, overrides={"demand.scale": 0.3}, jobs=0
    )
    idle, planned = (own.drop(columns="arm").to_numpy() for _, own in result.outlook.groupby("arm"))
    assert result.fixes.empty and (idle == planned).all()


def test_it_says_where_nothing_on_offer_is_enough(cli, tmp_path, planned):
    (tmp_path / "few.csv").write_text("fix,cost\nrebalance,1\n")
    source = planned.folder / "scenario.toml"
    options = "--growth", 0.3, "--months", 0, "--seeds", 2, "--jobs", 1, "--costs", "few.csv"
    done = cli("plan", source, "--set", "sectors.A-1=false", "--target", "user_throughput_mbps>=10", *options)
    assert done.status == 0 and "Nothing on offer holds it in A-1 (month 0):" in done.out


def test_it_starts_from_the_measured_load_and_still_sees_a_change(tmp_path):
    from celltwin.lab.calibration.calibrating import FORMAT, VERSION
    from celltwin.twin.loader import dump_scenario

    (tmp_path / "scenario.toml").write_text(dump_scenario(load_scenario(LINEAR)))
    hours = [{"cell": "C-1-L1800", "prb_utilisation": 0.85, "prb_utilisation_day_sd": 0.01}]
    (tmp_path / "calibration.json").write_text(
        json.dumps({"format": FORMAT, "version": VERSION, "busy_hours": hours})
    )
    (tmp_path / "none.csv").write_text("fix,cost\nrebalance,1\n")
    for scale, month in ((1, 0), (0.5, pd.NA)):
        options = {"growth": 0, "months": 0, "seeds": 2, "costs": tmp_path / "none.csv", "jobs": 0}
        cell = lab.plan(tmp_path, overrides={"demand.scale": scale}, **options).congestion.iloc[2]
        assert cell["prb_utilisation_now"] == pytest.approx(0.85 * scale, rel=0.15)
        assert str(cell["month"]) == str(month)


def test_each_sector_is_played_at_its_own_peak_and_an_event_keeps_its_time():
    base = {"duration": "1d", "ues": {"a": {"per_sector": 1}}, "network": {"sites": 1}}
    base["demand"] = {
        "areas": [{"sectors": "S1-2", "scale": 0.5}],
        "events": [
            {"at": "5h", "duration": "2h", "factor": 6, "sectors": "S1-1"},
            {"at": "15h", "duration": "2h", "factor": 3, "sectors": "S1-2"},
        ],
    }
    busy = BusyHour(load_scenario(base))
    demand = busy.scenario(np.array([1, 1, 2.0]), {}).demand
    assert busy.start.hour == 5 and demand.events[0].at.hour == 5
    assert [area.scale for area in demand.areas[1:]] == pytest.approx([1, 1.5, 2])


def test_growth_comes_from_a_history_despite_gaps_a_late_cell_and_a_festival(tmp_path):
    time, rng = pd.date_range("2024-01-01", periods=400, freq="D"), np.random.default_rng(1)
    years, rows = np.arange(400) / 365.25, []
    for cell, rate, first in (("A-1", 0.5, 0), ("elsewhere", 0.5, 200), ("B-1", 0.5, 0)):
        mb = 100 * (1 + rate) ** years * rng.lognormal(0, 0.05, 400) * np.where(time.month == 12, 2, 1)
        rows.append(
            pd.DataFrame({"time": time, "cell": cell, "dl_volume_mb": mb})[first:].sample(
                frac=0.9, random_state=1
            )
        )
    pd.concat(rows).to_csv(tmp_path / "history.csv", index=False)
    growth = growth_of(resolve_scenario(load_scenario(LINEAR)), None, tmp_path / "history.csv", 24)
    assert growth.yearly == pytest.approx([0.5] * 3, abs=0.06)
    assert (growth.slowest < growth.pace).all() and (growth.pace < growth.fastest).all()


def test_costs_read_the_same_as_a_spreadsheet_saves_them(tmp_path):
    resolved = resolve_scenario(load_scenario(LINEAR))
    (tmp_path / "a.csv").write_text(CHEAP)
    (tmp_path / "b.csv").write_text(
        "Price list;;;\n\nCost (EUR);FIX;Carrier;Bandwidth (MHz)\n"
        "10,0;Widen;l1800;15\n;;;\n50;ADD;L2600;20\n200;split;;\n"
    )
    assert read_offers(tmp_path / "b.csv", resolved) == read_offers(tmp_path / "a.csv", resolved)
    assert read_offers(table_of(usual := usual_offers(resolved)), resolved) == usual


@pytest.mark.parametrize(
    ("options", "costs", "says"),
    [
        ({}, "", "Give either --growth"),
        ({"growth": 30}, "", "write 0.3 or 30%"),
        ({"growth": 3, "months": 120}, "", "over the limit of 30"),
        ({"growth": 0.3, "target": "prb_utilisation<=80"}, "", "(below 100)"),
        ({"growth": 0.3, "overrides": ["focus=A"]}, "", "the whole network"),
        ({"growth": 0.3}, "spilt,,,5", "line 2: there is no fix 'spilt'. Did you mean 'split'?"),
        ({"growth": 0.3}, "add,L2600,,5", "line 2: add needs a carrier and its bandwidth_mhz"),
        ({"growth": 0.3}, "widen,L2600,20,5", "no sector has L2600 to widen"),
        ({"growth": 0.3}, ",,,5", "line 2: there is no fix ''"),
        ({"growth": 0.3}, "split,,,", "give a cost of 0 or more"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, options, costs, says):
    (tmp_path / "costs.csv").write_text(f"fix,carrier,bandwidth_mhz,cost\n{costs}\n")
    with pytest.raises(InputError, match=re.escape(says)):
        lab.plan(LINEAR, costs=tmp_path / "costs.csv" if costs else None, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
