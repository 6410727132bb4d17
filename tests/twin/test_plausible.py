"""A plausible twin is the scenario with the values in its file scaled and shifted."""

import re
import shutil
import tomllib

import pytest

from celltwin import lab
from celltwin.common.errors import InputError
from celltwin.twin.layout import lay_out
from celltwin.twin.loader import dump_scenario, load_scenario
from celltwin.twin.plausible import _TABLES, _keys_of, count_twins, plausible_twin

HEADER = "twin,table,name,key,factor,shift\n"
BASE = {
    "duration": "4s",
    "network": {"sites": 1, "map_resolution_m": 40},
    "settings": {"tx_power_dbm": 40},
    "cells": {"S1-1": {"overhead": 0.2}},
    "ues": {"a": {"count": 6, "file_mb": list(range(1, 25))}},
}


@pytest.fixture
def load(tmp_path):
    def with_rows(rows, overrides=None, header=HEADER):
        (tmp_path / "twins.csv").write_text(header + rows)
        return load_scenario(BASE | {"fit": {"twins": "twins.csv"}}, overrides, folder=tmp_path)

    return with_rows


def test_a_twin_is_the_scenario_with_its_rows_applied(load):
    rows = "2,cells,S1-1,overhead,2,0.1\n2,ues,a,file_mb,2,0\n2,ues,a,count,1.3,0\n2,ues,a,patience,0.5,0\n"
    scenario = load(rows + "1,link,,noise_figure_db,1,2\n2,settings,,a3_offset_db,1,1\n")
    by_hand = {"cells.S1-1.overhead": 0.5, "ues.a.file_mb": list(range(2, 50, 2)), "ues.a.count": 8}
    by_hand |= {"ues.a.patience": "1min", "settings.a3_offset_db": 3}
    assert count_twins(scenario) == 2 and count_twins(plausible_twin(scenario, 1)) == 0
    assert plausible_twin(scenario, 2).model_dump() == load_scenario(BASE, by_hand).model_dump()
    assert (plausible_twin(scenario, 1).link.noise_figure_db, scenario.link.noise_figure_db) == (11, 9)
    with pytest.raises(InputError, match="no twin 0"):
        plausible_twin(scenario, 0)


def test_it_lies_on_top_of_the_users_changes(load):
    changes = {"settings.tx_power_dbm": 30, "carriers.b": {"frequency_mhz": 800, "bandwidth_mhz": 5}}
    changes["ues.a.camping"] = {"b": 1, "L2000": 1}
    changes["carriers.L2000"] = {"frequency_mhz": 2000, "bandwidth_mhz": 5}
    twin = plausible_twin(load("1,settings,,tx_power_dbm,1,-3\n1,ues,a,camping.b,2,0\n", changes), 1)
    assert (twin.settings.tx_power_dbm, twin.ues["a"].camping) == (27, {"b": 2, "L2000": 1})


def test_a_twins_width_replaces_the_guess_and_never_one_that_the_user_gives(tmp_path):
    rows = "1,carriers,low,bandwidth_mhz,0.5,0,width\n1,link,,noise_figure_db,1,2,\n"
    (tmp_path / "twins.csv").write_text(HEADER.replace("\n", ",unseen\n") + rows)
    (tmp_path / "sites.csv").write_text(
        "cell,site,x_m,y_m,azimuth_deg,band,frequency_mhz,bandwidth_mhz\n"
        "guessed,A,0,0,0,low,800,10\nedited,A,0,0,120,low,800,15\nother,A,0,0,0,high,1800,10\n"
    )
    raw = {"network": {"sites": "sites.csv"}, "fit": {"twins": "twins.csv", "guessed_mhz": {"low": 10}}}

    def twin(overrides=None, **options):
        own = plausible_twin(load_scenario(raw, overrides, folder=tmp_path), 1, **options)
        widths = lay_out(own).cells.set_index("cell")["bandwidth_mhz"]
        return *widths[["guessed", "edited", "other"]], own.link.noise_figure_db

    assert twin() == (5, 15, 10, 11) and twin(unseen=False) == (10, 15, 10, 11)
    assert twin({"carriers.low.bandwidth_mhz": 10}) == (10, 10, 10, 11)


@pytest.mark.parametrize(
    ("variant", "named"),
    [
        ({"carriers.low.bandwidth_mhz": 20}, True),
        ({"cells.S1-2-high.on": False}, True),
        ({"carriers.high.bandwidth_mhz": 20}, False),
        ({"demand.scale": 2}, False),
    ],
)
def test_a_verdict_says_if_it_rests_on_a_guessed_width(variant, named):
    carriers = {
        name: {"frequency_mhz": mhz, "bandwidth_mhz": 10} for name, mhz in (("low", 800), ("high", 1800))
    }
    scenario = BASE | {"fidelity": "flow", "carriers": carriers, "fit": {"guessed_mhz": {"low": 10}}}
    verdict = lab.compare(scenario, variants=[variant], seeds=2, jobs=0).verdict
    assert ("the present width of low, which was guessed" in verdict) == named


def test_what_the_scenario_lacks_is_passed_over(load):
    rows = ["cells,gone,overhead", "cells,S1-1,tx_power_dbm", "ues,gone,count", "ues,a,per_sector"]
    rows += ["propagation,,penetration_db", "settings,,tilt_deg"]
    twin = plausible_twin(load("".join(f"1,{row},2,1\n" for row in rows)), 1)
    assert twin.model_dump() == load_scenario(BASE).model_dump()


@pytest.mark.parametrize("shift", [-1e30, 1e30])
def test_every_value_is_held_within_its_range(load, shift):
    names = {"cells": "S1-1", "ues": "a"}
    rows = [
        f"1,{table},{names.get(table, '')},{key},1,{shift}\n" for table in _TABLES for key in _keys_of(table)
    ]
    twin = plausible_twin(load("".join(rows)), 1)
    again = type(twin).model_validate(tomllib.loads(dump_scenario(twin)))
    assert again.model_dump() == twin.model_dump() and twin.cells["S1-1"].overhead == 0.95 * (shift > 0)


def test_a_varied_key_that_has_no_effect_is_not_refused(load):
    twin = plausible_twin(load("1,settings,,a2_threshold_dbm,1,3\n"), 1)
    assert load_scenario(twin, {"duration": "2s"}).settings.a2_threshold_dbm == -113


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: there is no column twin"),
        (HEADER, "twin 1 has no rows"),
        (HEADER + "2,link,,noise_figure_db,1,0\n", "twin 1 has no rows"),
        (HEADER + "1,link,,noise_figure_db,1,0\n1,link,,noi", "line 3: it has 4 values"),
        (HEADER + "x,link,,noise_figure_db,1,0\n", "line 2: twin must be a whole number"),
        (HEADER + "1,lnk,,noise_figure_db,1,0\n", "line 2: the table 'lnk' is unknown"),
        (HEADER + "1,cells,,overhead,1,0\n", "line 2: name must be given"),
        (HEADER + "1,link,,scheduler,1,0\n", "line 2: 'scheduler' is not a key of link that holds numbers"),
        (HEADER + "1,link,,noise_figure_db,nan,0\n", "line 2: factor must be a number"),
    ],
)
def test_a_damaged_file_is_refused_with_its_place_and_a_remedy(load, text, message):
    with pytest.raises(InputError, match=rf"twins\.csv.*{re.escape(message)}.*--set fit\.twins=false"):
        load(text, header="")
    assert count_twins(load(text, ["fit.twins=false"], header="")) == 0


def test_an_assumed_setting_must_exist():
    with pytest.raises(InputError, match=r"fit\.assumed: 'a2_treshold_dbm' is not a cell setting"):
        load_scenario(BASE, {"fit.assumed": "a2_treshold_dbm"})


def test_a_run_takes_the_best_fit_and_moves_with_its_twins(load, tmp_path, tmp_path_factory):
    run = lab.run(load("1,ues,a,count,2,0\n"), out=tmp_path / "run")
    assert run.cells.equals(lab.run(BASE).cells)
    moved = shutil.move(tmp_path, tmp_path_factory.mktemp("moved") / "all")
    assert plausible_twin(load_scenario(moved / "run"), 1).ues["a"].count == 12
    (moved / "twins.csv").write_text(HEADER + "1,ues,a,count,3,0\n")
    with pytest.raises(InputError, match=r"fit\.twins: .* has changed"):
        load_scenario(moved / "run")
