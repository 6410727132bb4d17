"""Studies draw from a fit's plausible twins, and their verdicts name what they rest on."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from celltwin import lab
from celltwin.lab.studies.doubts import _parts
from celltwin.lab.studies.statistics import Guard, Spread, interval
from celltwin.lab.studies.trial import draw_twins
from celltwin.twin import static_tables
from celltwin.twin.loader import load_scenario
from celltwin.twin.plausible import plausible_twin

FACTORS = (0.4, 0.7, 1.0, 1.3, 1.6)
BUSIER = ["demand.scale=1.5"]
CONTROLLER = """
from celltwin.bridge import Controller

class Same(Controller):
    def act(self, observation):
        return observation.settings.array

class Offset(Controller):
    def act(self, observation):
        return {"a3_offset_db": 5}
"""


@pytest.fixture
def fitted(small, tmp_path):
    rows = [
        f"{twin},ues,{group},offered_mbps,{factor},0\n"
        for twin, factor in enumerate(FACTORS, 1)
        for group in small["ues"]
    ]
    (tmp_path / "twins.csv").write_text("twin,table,name,key,factor,shift\n" + "".join(rows))
    return small | {"duration": "1min", "fit": {"twins": str(tmp_path / "twins.csv")}}


@pytest.mark.parametrize(("twins", "seeds"), [(8, 4), (8, 7), (8, 10), (8, 16), (8, 80)])
@pytest.mark.parametrize("fit_sd", [0, 0.3, 0.7, 1, 10])
def test_the_interval_covers_a_network_that_is_one_more_twin(twins, seeds, fit_sd):
    random, drawn = np.random.default_rng(0), np.array(draw_twins(twins, seeds))
    effects = random.normal(3, fit_sd, (2000, twins + 1))
    spans = [interval(own[drawn] + random.normal(0, 1, seeds), drawn) for own in effects]
    covered = np.mean([span.low < real < span.high for span, real in zip(spans, effects[:, 0], strict=True)])
    # The standard error is 0.005. Where the twins agree, a few cannot prove it, so the interval is too wide.
    assert 0.91 < covered <= (0.965 if fit_sd == 10 else 1)


def test_without_noise_it_is_students_prediction_interval_however_many_seeds():
    effects = np.array([1.0, 4.0, 2.0, 8.0, 5.0])
    expected = stats.t.interval(0.95, 4, effects.mean(), effects.std(ddof=1) * math.sqrt(1 + 1 / 5))
    for seeds in (5, 7, 10, 1000):
        drawn = np.array(draw_twins(5, seeds))
        span = interval(effects[drawn - 1], drawn)
        assert (span.low, span.high) == pytest.approx(expected)


def test_the_two_parts_are_told_apart():
    random, twins = np.random.default_rng(0), np.arange(4000) // 2
    spread = Spread.of(random.normal(0, 2, 2000)[twins] + random.normal(0, 3, 4000), twins + 1)
    assert spread.deviations() == pytest.approx({"fit_sd": 2, "seeds_sd": 3}, rel=0.1)


def test_one_twin_bounds_nothing_and_a_missing_figure_gives_none():
    assert Guard.parse("handovers>=0").judge([1, 1, 1], [5, 5, 5], [1, 1, 1]) == "cannot tell"
    assert math.isnan(interval([1, math.nan, 2, 3], [1, 2, 1, 2]).mean)


def test_more_seeds_keep_the_twins_of_those_before():
    assert draw_twins(7, 17) == [1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 6, 6, 7, 7, 1, 2, 3]
    assert draw_twins(7, 8) == draw_twins(7, 17)[:8] and draw_twins(2, 5) == [1, 2, 1, 2, 1]


def test_a_comparison_covers_the_fit(fitted, tmp_path, monkeypatch):
    built, build = [], static_tables.StaticTables
    monkeypatch.setattr(static_tables, "StaticTables", lambda one: built.append(one) or build(one))
    options = {"variants": BUSIER, "kpi": "offered_mb", "guards": ["offered_mb>=30"], "jobs": 0}
    result = lab.compare(fitted, out=tmp_path / "out", **options)
    assert len(built) == 2 * len(FACTORS)
    assert list(result.runs["twin"]) == [1, 2, 3, 4, 5] * 4
    alone = lab.run(plausible_twin(load_scenario(fitted), 2), seed=7)
    assert result.runs.iloc[6]["offered_mb"] == alone.kpis["offered_mb"]

    best = lab.compare(fitted, overrides=["fit.twins=false"], **options)
    assert best.runs.equals(lab.compare(fitted | {"fit": {}}, **options).runs) and "twin" not in best.runs
    wide, narrow = (one.differences.set_index("kpi").loc["offered_mb"] for one in (result, best))
    # 48 UEs ask for 0.4 Mbit/s more for a minute, times the twin's factor.
    added_mb = 48 * 0.4 * 60 / 8 * np.array(FACTORS)
    assert wide["low"] < added_mb.min() < narrow["low"] < narrow["high"] < added_mb.max() < wide["high"]
    assert wide["fit_sd"] == pytest.approx(added_mb.std(ddof=1), rel=0.3)
    assert (result.guard_verdict, best.guard_verdict) == ("cannot tell", "pass")
    assert "cover the fit" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "from 5 plausible twins" in result.verdict and "fit" not in best.verdict


def test_an_arm_without_twins_runs_as_it_is(fitted):
    result = lab.compare(fitted, variants=["fit.twins=false"], seeds=3, jobs=0)
    assert list(result.runs["twin"]) == [1, 2, 3, 0, 0, 0] and "ran as it is" in result.verdict


def test_a_sweep_resumes_only_runs_of_the_same_twin(fitted, tmp_path):
    def sweep(seeds):
        return lab.sweep(fitted, {"demand.scale": [1, 2]}, seeds=seeds, out=tmp_path / "out", jobs=0)

    assert "twin" not in sweep([1, 2])
    assert list(sweep([1, 2, 3])["twin"]) == [1, 2, 3] * 2
    assert sweep([1, 2, 3]).attrs["reused"] == 6
    assert "from 3 plausible twins" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert sweep([1, 3, 2]).attrs["reused"] == 2


def test_tuning_searches_and_scores_on_the_twins(fitted, tmp_path, monkeypatch):
    met = []
    monkeypatch.setattr(
        "celltwin.lab.studies.trial.plausible_twin", lambda one, n: met.append(n) or plausible_twin(one, n)
    )
    doubts = {"fit.unexplained": ["S1-1-low", "S1-3-low"], "fit.assumed": ["a3_offset_db", "imlb_load"]}
    options = {"settings": ["a3_offset_db"], "runs": 36, "seeds": 3, "jobs": 0}
    tuned = lab.tune(fitted, out=tmp_path / "out", overrides=doubts | {"duration": "20s"}, **options)
    assert met[:39] == [1] * 26 + [2] * 13 and met[-6:] == [1, 1, 2, 2, 3, 3]
    assert all(text in tuned.verdict for text in ("3 plausible twins", "on S1-1-low, ", "on a3_offset_db, "))
    assert json.loads((tmp_path / "out" / "tuning.json").read_text())["runs"][2]["twin"] == 3


def verdict(small, controllers=(), variant=None, kpi="energy_kwh"):
    fit = {"unexplained": ["s1-2-LOW", "gone"], "assumed": ["a3_offset_db", "imlb_target_dbm"]}
    scenario, variants = small | {"duration": "30s", "fit": fit}, [variant] if variant else []
    return lab.compare(scenario, controllers, variants=variants, kpi=kpi, seeds=3, jobs=0).verdict


@pytest.mark.parametrize(
    ("variant", "named"),
    [
        ({"cells.S1-2-high.tilt_deg": 12}, "S1-2-low, which the twin does not explain: the change is made"),
        ({"changes": [{"at": "9s", "cells": "S1-2", "on": False}]}, "S1-2-low, which"),
        ({"demand.areas": [{"sectors": "S1-2", "scale": 2}]}, "S1-2-low, which"),
        ({"carriers.high.bandwidth_mhz": 20}, "S1-2-low, which"),
        ({"cells.S1-1.a3_offset_db": 4}, "a3_offset_db, whose present value was assumed"),
        ({"cells.S1-1.imlb_target_dbm": {"low": -100}}, "imlb_target_dbm, whose"),
        ({"cells.S1-1-high.tx_power_dbm": 30}, None),
        ({"energy.symbol_saving": True}, None),
    ],
)
def test_a_verdict_names_what_the_variant_touches(small, variant, named):
    text = verdict(small | {"version": 2}, variant=variant)
    assert f"rests on {named}" in text if named else "rests on" not in text


def test_a_controller_touches_only_what_it_changes(small, tmp_path):
    (tmp_path / "own.py").write_text(CONTROLLER)
    there = small | {"roles": {"balancer": {"period": "10s", "cells": "S1-2-high"}}}
    assert "rests on" not in verdict(there, ["none", f"{tmp_path / 'own.py'}:Same"])
    text = verdict(there, ["none", f"{tmp_path / 'own.py'}:Offset"])
    assert "rests on S1-2-low" in text and "rests on a3_offset_db" in text


def test_a_kpi_of_the_controlled_cells_rests_on_each(small):
    there = small | {"roles": {"balancer": {"cells": "S1-2"}}}
    assert "S1-2-low, which" in verdict(there, variant=BUSIER[0], kpi="t_min_mbps")
    assert "rests on" not in verdict(small, variant=BUSIER[0], kpi="t_min_mbps")


@pytest.mark.parametrize(("sector", "said"), [("S1-2", True), ("S1-3", False)])
def test_a_cell_that_carries_the_difference_is_named(small, sector, said):
    crowd = {"ues": {"crowd": {"per_sector": 30, "sectors": sector, "bands": "low", "file_mb": 0.1}}}
    text = verdict(small | crowd, variant="demand.scale=2", kpi="dl_volume_mb")
    assert ("S1-2-low, which the twin does not explain: a good part of the difference" in text) == said


@pytest.mark.parametrize("kpi", ["user_throughput_mbps", "prb_utilisation", "dl_volume_mb"])
def test_the_cells_parts_add_up_to_the_difference(small, kpi):
    (first,), (other,) = lab.compare(small, variants=BUSIER, seeds=1, jobs=0).scores.values()
    parts = _parts(first.cell_sums, other.cell_sums, kpi)
    assert parts.sum() == pytest.approx(other.kpis[kpi] - first.kpis[kpi], rel=1e-4)
