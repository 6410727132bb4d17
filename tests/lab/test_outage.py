import json
from datetime import datetime

import pandas as pd
import pytest

from celltwin import lab
from celltwin.lab.outages import compensation
from celltwin.lab.studies.stretches import stretch_of
from celltwin.twin.loader import load_scenario
from celltwin.twin.population import Population
from celltwin.twin.resolved import resolve_scenario


def pair(distance_m, places_m, **more):
    """Two masts that face each other, with users on the line between them."""
    sites = [("W", 0, 90), ("E", distance_m, 270)]
    return {
        "duration": "4min",
        "network": {"sites": [{"name": n, "x_m": x, "y_m": 0, "azimuths_deg": [a]} for n, x, a in sites]},
        "propagation": {"shadowing_db": 0},
        "ues": {"homes": {"positions_m": [[x, 0] for x in places_m], "offered_mbps": 0.3, "file_mb": 0.1}},
    } | more


def test_the_only_neighbour_takes_all_and_nothing_is_lost():
    result = lab.outage(pair(500, [100, 150, 400]), "w", runs=0, seeds=3, jobs=0)
    traffic, effects = result.traffic.set_index("cell"), result.effects.set_index("measure")
    assert result.neighbours == ["E-1-L2000"] and traffic.loc["E-1-L2000", "share"] == pytest.approx(1)
    # Two users want 0.3 Mbit/s for four minutes, in 540 files over the seeds: three standard errors.
    assert traffic.loc["E-1-L2000", "carried_mb"] == pytest.approx(2 * 0.3 * 240 / 8, rel=0.13)
    assert effects.loc["users_without_service", "change"] == 0
    assert "100% to E" in result.verdict and result.changes.empty


def test_users_and_places_beyond_any_neighbour_lose_service():
    result = lab.outage(pair(20_000, [100, 150, 19_900]), "W", seeds=2, jobs=0)
    effects = result.effects.set_index("measure")
    assert effects.loc["users_without_service", "change"] == pytest.approx(2)
    # The sector's disc has a radius of a third of the spacing, which is held to 5 km.
    assert 0 < effects.loc["no_service_km2", "change"] < 3.15 * (5 / 3) ** 2
    assert "100.0% of its users' time" in result.verdict and "Keep the present settings" in result.verdict


def test_a_neighbour_tilts_up_to_reach_them_and_the_folder_repeats_that(cli, tmp_path, chromium):
    import tomli_w

    scenario = pair(
        1500, [100, 200, 300, 400, 500, 600, 1400], settings={"tilt_deg": 12}, rrc={"min_rsrp_dbm": -112}
    )
    scenario["propagation"]["penetration_db"] = 6
    (tmp_path / "pair.toml").write_text(tomli_w.dumps(scenario))
    result = lab.outage("pair.toml", "W", runs=36, seeds=4, jobs=0, out="out")
    (change,) = pd.read_csv("out/changes.csv").to_dict("records")
    assert (change["cell"], change["parameter"]) == ("E-1-L2000", "tilt_deg") and 8 <= change["new"] < 12
    unserved = result.effects.set_index("measure").loc["unserved_mb"]
    assert unserved["recovered"] > 0.3 and json.loads((tmp_path / "out/outage.json").read_text())["confirmed"]
    again = lab.sweep("out/scenario.toml", seeds=4, jobs=0)["unserved_mb"].mean()
    assert again == pytest.approx(unserved["compensated"], abs=0.02 * unserved["outage"])
    assert "Best server with the changes" in chromium(tmp_path / "out/report.html")


def test_the_busy_hour_is_found_and_timed_things_keep_their_moment(small):
    timed = {"demand.events": [{"at": "14h", "duration": "1h", "factor": 3}], "duration": "1d"}
    changes = [{"at": at, "cells": cell, "on": False} for at, cell in (("2h", "S1-1"), ("20h", "S1-2"))]
    hour = stretch_of(load_scenario(small, timed | {"changes": changes}), "busiest", None)
    assert (hour.start, hour.warm_up_ms, hour.duration_ms) == (
        datetime(2024, 3, 4, 13, 55),
        300_000,
        3_900_000,
    )
    ((at_ms, cells, settings),) = resolve_scenario(hour).changes
    assert (at_ms, list(cells), settings) == (0, [0, 1], {"on": 0})
    for at in ("19:00", "19h", "2024-03-04T19:00"):
        assert stretch_of(load_scenario(small), at, "20min").start == datetime(2024, 3, 4, 18, 55)


def test_the_search_keeps_only_nearby_users_and_stays_below_the_horizon(small):
    tilts = {"cells.S1-1-low.tilt_deg": 3, "cells.S1-2-low.tilt_deg": 0}
    scenario = load_scenario(small, {"network.sites": 19} | tilts)
    searched = load_scenario(scenario, compensation.shortcuts(scenario, ["S1-1-low"]))
    assert len(Population(resolve_scenario(searched)).names) == 7 * 3 * 10 + 18
    cells = ["S1-1-low", "S1-2-low", "S1-3-low"]
    assert compensation.safe_tilts(scenario, cells) == (cells[::2], ["tilt_deg=now-3:now+2"])


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--cells", "S9"], "nothing is called 'S9'"),
        (["--cells", "S1-1", "--at", "teatime"], "--at takes"),
        (["--cells", "S1-1", "--set", "cells.S1-1.on=false"], "a cell that is on"),
        (["--cells", "S1-1", "--set", "focus=S1-1"], "whole network"),
        (["--cells", "S1-1", "--setting", "tilt_deg=up"], "LOW:HIGH"),
        (["--cells", "S1-1", "--runs", 0, "--guard", "coverage>=0"], "--runs is 0"),
        (["--cells", "S1-1", "--set", 'changes=[{at="1min",cells="S1",on=true}]'], "switch on S1-1-high"),
    ],
)
def test_bad_input_is_refused(cli, small_file, tmp_path, arguments, says):
    with lab.Workers(0) as workers, pytest.MonkeyPatch.context() as patch:
        patch.setattr("celltwin.lab.outages.failing.open_workers", lambda *_: workers)
        outcome = cli("outage", small_file, *arguments, "--out", "out")
    assert outcome.status == 2 and says in outcome.err and not list(tmp_path.glob("out/*.csv"))
