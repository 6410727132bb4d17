import re

import numpy as np
import pandas as pd
import pytest

from celltwin.lab.reports import page
from celltwin.lab.reports.maps import cell_map, coverage_maps, difference_maps
from celltwin.twin.engine import Twin
from celltwin.twin.loader import load_scenario
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.survey import most_different

PAIR = {
    "fidelity": "flow",
    "network": {
        "sites": [
            {"name": n, "x_m": x, "y_m": 0, "azimuths_deg": [a]}
            for n, x, a in (("W", -300, 90), ("E", 300, 270))
        ]
    },
    "carriers": {
        "low": {"frequency_mhz": 800, "bandwidth_mhz": 10},
        "high": {"frequency_mhz": 2100, "bandwidth_mhz": 10},
    },
    "antenna": {"model": "isotropic"},
    "propagation": {"shadowing_db": 0},
    "ues": {"few": {"per_sector": 1}},
}


def layers(figure):
    names = [button["label"] for button in figure["layout"]["updatemenus"][0]["buttons"]]
    return dict(zip(names, figure["data"], strict=False))


def differing(changes):
    return most_different(*(resolve_scenario(load_scenario(PAIR, own)) for own in ({}, changes)))


def test_the_best_server_is_the_nearer_mast_on_each_carrier():
    servers = layers(coverage_maps(Twin(load_scenario(PAIR)))[1][0])
    for layer, carrier in (("Strongest carrier", "low"), ("low", "low"), ("high", "high")):
        own = servers[layer]
        assert (own["text"] == np.where(own["x"] < 0, f"W-1-{carrier}", f"E-1-{carrier}")).all()
        assert own["z"][0, 0] != own["z"][0, -1]


def test_a_difference_map_shows_a_cut_of_power_where_the_cell_still_serves():
    _, before, after = differing({"cells.W-1-high.tx_power_dbm": 40})
    change = layers(difference_maps(before, after)[0][0])
    assert list(change) == ["high", "Strongest carrier"] and not change["Strongest carrier"]["z"].any()
    by_text = pd.Series(change["high"]["z"].ravel()).groupby(change["high"]["text"].ravel())
    assert by_text.min().to_dict() == {"W-1-high": -6, "W-1-high → E-1-high": -6, "E-1-high": 0}
    assert by_text.max().to_dict() == {"W-1-high": -6, "W-1-high → E-1-high": 0, "E-1-high": 0}


@pytest.mark.parametrize(
    ("changes", "at_ms", "cells"),
    [
        ({"demand.scale": 2}, 0, []),
        (
            {"changes": [{"at": "10min", "duration": "5min", "cells": "E-1-low", "on": False}]},
            600_000,
            ["E-1-low"],
        ),
        ({"carriers.mid": {"frequency_mhz": 1800, "bandwidth_mhz": 5}}, 0, ["W-1-mid", "E-1-mid"]),
    ],
)
def test_maps_are_of_the_moment_and_the_cells_that_differ(changes, at_ms, cells):
    found_ms, before, after = differing(changes)
    assert (found_ms, after.changed_from(before)) == (at_ms, cells)
    assert bool(difference_maps(before, after)) == bool(cells)


def test_cells_and_sectors_are_marked_on_their_boresight():
    layout = resolve_scenario(load_scenario(PAIR)).layout
    marks = cell_map(layout, pd.Series({"W-1-low": 2.0, "E-1": 1.0}), "Load")["data"][-1]
    assert marks["text"] == ["E-1: 1", "W-1-low: 2"] and marks["y"] == pytest.approx(0, abs=1e-6)
    assert -300 < marks["x"][1] < 0 < marks["x"][0] < 300
    words = cell_map(layout, pd.Series({"W-1": "split", "E-1": "retilt"}), "Fixes")["data"][-2:]
    assert [trace["name"] for trace in words] == ["retilt", "split"]


def test_a_browser_unpacks_each_pixels_name_as_text(tmp_path, chromium):
    names = np.array([f"<b>{n}" for n in range(300)], object).reshape(15, 20)
    heat = {"type": "heatmap", "z": np.arange(300.0).reshape(15, 20) % 7, "text": names}
    figure = {"data": [heat | {"texttemplate": "%{text}=%{z}"}], "layout": {}}
    shown = chromium(page.write_report(tmp_path, "", "", [page.Section("", [figure])]))
    assert set(re.findall(r">&lt;b&gt;(\d+)=(\d)<", shown)) == {(str(n), str(n % 7)) for n in range(300)}
