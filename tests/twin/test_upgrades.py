"""The fixes of a capacity plan, each as one line of a scenario."""

import numpy as np
import pytest

from celltwin.common.errors import InputError
from celltwin.lab.studies.arms import make_arms
from celltwin.twin import Twin
from celltwin.twin.camping import NONE, Camping
from celltwin.twin.counters import Meter
from celltwin.twin.loader import dump_scenario, load_scenario
from celltwin.twin.population import Population
from celltwin.twin.propagation import antenna_gain_db
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Antenna

BASE = {
    "duration": "1min",
    "fidelity": "flow",
    "network": {"sites": 1},
    "carriers": {
        "high": {"frequency_mhz": 2100, "bandwidth_mhz": 10},
        "low": {"frequency_mhz": 800, "bandwidth_mhz": 10},
    },
    "ues": {
        "a": {"per_sector": 400, "offered_mbps": 0.03, "file_mb": 0.05, "camping": {"high": 3, "low": 1}}
    },
}
SITES = "cell,site,sector,x_m,y_m,azimuth,band,bandwidth_mhz\n"
SITES += "P1,P,P-1,0,0,0,L800,10\nQ1,Q,Q-1,0,1200,180,L800,10\n"


def resolved(*lines, base=BASE):
    return resolve_scenario(load_scenario(base, lines))


def volumes_mb(*lines, base=BASE):
    twin = Twin(base, lines)
    meter = Meter(twin, np.arange(len(twin.layout.plans)), ["dl_volume_mb"])
    twin.run()
    return dict(zip(twin.layout.cell_names, meter.read()[0], strict=True))


def own_carriers(*lines):
    own = resolved(*lines)
    population = Population(own)
    return Camping(own, population).own_carriers()[population.sector == 0]


@pytest.mark.parametrize(
    ("line", "cell"),
    [
        ("sectors.S1-1.carriers.L2600=20", "S1-1-L2600"),
        ("carriers.X={frequency_mhz=2600, bandwidth_mhz=20}", "S1-1-X"),
    ],
)
def test_a_new_cell_takes_traffic_by_its_capacity(line, cell):
    after = volumes_mb(line)
    sector_mb = sum(mb for name, mb in after.items() if name.startswith("S1-1"))
    assert (own_carriers(line) == 2).mean() == pytest.approx(20 / 40, abs=0.02)
    assert 0.3 < after[cell] / sector_mb < 0.6  # Those that it does not reach stay on a lower band.
    assert sum(after.values()) == pytest.approx(sum(volumes_mb().values()), rel=0.02)


def test_a_carrier_stays_new_in_a_stored_scenario_and_is_not_in_version_1(tmp_path):
    added = {"carriers.X": {"frequency_mhz": 2600, "bandwidth_mhz": 20}}
    (tmp_path / "stored.toml").write_text(dump_scenario(load_scenario(BASE, added)))
    assert load_scenario(tmp_path / "stored.toml").carriers["X"].new
    (tmp_path / "old.toml").write_text(
        'version = 1\nextends = "steering"\ncarriers.X = { frequency_mhz = 2600, bandwidth_mhz = 20 }'
    )
    assert not load_scenario(tmp_path / "old.toml").carriers["X"].new


def test_a_row_added_to_a_calibrations_sites_takes_traffic_and_moves_no_wall(tmp_path):
    group = {"per_sector": 200, "offered_mbps": 0.03, "file_mb": 0.05, "camping": {"L800": 1}}
    base = {"description": "Calibrated to x.", "duration": "1min", "fidelity": "flow"}
    base |= {"ues": {f"{site}1": group | {"sectors": f"{site}-1"} for site in "PQ"}}
    base |= {"cells": {"P1": {"quality_offset_db": -3, "peak_rate_mbps": 30}}}
    (tmp_path / "a.csv").write_text(SITES)
    (tmp_path / "b.csv").write_text(SITES + "P2,P,P-1,0,0,0,L1800,20\n")
    before, after = (resolved(f"network.sites={tmp_path / name}", base=base) for name in ("a.csv", "b.csv"))
    assert (after.layout.usual_walls_db == before.layout.usual_walls_db).all()
    new = after.layout.cell_index["P2"]
    assert (after.values["quality_offset_db"][new], after.values["peak_rate_mbps"][new]) == (-3, 60)
    carried = volumes_mb(f"network.sites={tmp_path / 'b.csv'}", base=base)
    assert carried["P2"] > 0.5 * carried["P1"]


def test_a_name_tells_a_new_carriers_band_and_technology():
    layout = resolved("sectors.S1-2.carriers={n78=100, B40=20}").layout
    nr, tdd = (plan.band for plan in layout.plans[-2:])
    assert (nr.air.technology, nr.prbs, nr.air.pattern) == ("nr", 273, "DDDSU")
    assert (tdd.air.technology, tdd.frequency_mhz, tdd.air.tdd) == ("lte", 2350, True)
    assert layout.cell_names[-2:] == ["S1-2-n78", "S1-2-B40"]


def test_a_widened_cell_keeps_its_rsrp():
    before, after = resolved(), resolved("sectors.S1-1.carriers.LOW=20")
    assert after.layout.prbs.tolist() == [50, 100, 50, 50, 50, 50]
    assert after.layout.element_dbm(after.values["tx_power_dbm"]) == pytest.approx(
        before.layout.element_dbm(before.values["tx_power_dbm"])
    )


def test_a_split_keeps_the_sectors_users_and_settings_and_shares_its_traffic():
    lines = "sectors.S1-1.split=true", "cells.S1-1-high.overhead=0.2", "sectors.S1-1.retilt_deg=-2"
    split = resolved(*lines)
    halves = [split.layout.cell_index[name] for name in ("S1-1-high", "S1-1-high-split")]
    assert split.layout.azimuth_deg[halves].tolist() == [32, 88]
    assert split.values["overhead"][halves].tolist() == [0.2, 0.2]
    assert split.values["tilt_deg"][[*halves, 2]].tolist() == [13, 13, 15]
    assert (split.layout.sector_m == resolved().layout.sector_m).all()
    carried = volumes_mb(*lines)
    assert carried["S1-1-high-split"] == pytest.approx(carried["S1-1-high"], rel=0.35)


def test_a_narrow_beam_radiates_the_same_power():
    angle_deg, antenna = np.linspace(-180, 180, 3601), Antenna(model="2d", max_attenuation_db=60)
    whole, half = (10 ** (antenna_gain_db(antenna, angle_deg, 0, 0, n) / 10) for n in (1, 2))
    assert half.sum() == pytest.approx(whole.sum(), rel=1e-3) and half.max() == pytest.approx(2 * whole.max())


@pytest.mark.parametrize("seed", range(5))
def test_rebalancing_meets_the_shares_and_moves_no_more_ues_than_it_must(seed):
    high = round(np.random.default_rng(seed).uniform(), 2)
    before, after = own_carriers(), own_carriers(f"sectors.S1-1.camping={{high={high}, low={1 - high}}}")
    assert (after == 0).mean() == pytest.approx(high, abs=0.02)
    assert (after != before).mean() == pytest.approx(abs(high - 0.75), abs=0.02)


def test_rebalancing_leaves_ues_that_have_no_choice():
    assert (own_carriers("ues.a.camping=false", "ues.a.bands=low", "sectors.S1.camping.high=1") == NONE).all()


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("sectors.S9.split=true", "nothing is called 'S9'"),
        ("sectors.S1.carriers.lwo=20", "Did you mean 'low'"),
        ("sectors.S1.carriers.low=40", "low cannot be 40 MHz wide. Choose from 1.4"),
        ("sectors.S1.carriers.n258=100", "below 7 GHz"),
        ("sectors.S1.camping.low=0", "give a share above zero"),
        ("sectors.S1.camping.L2600=1", "nothing is called 'L2600'"),
    ],
)
def test_a_wrong_upgrade_is_refused(line, says):
    with pytest.raises(InputError, match=says):
        resolved(line)


def test_a_new_low_band_does_not_take_all_the_traffic():
    carried = volumes_mb("ues.a.camping=false", "carriers.low=false", "sectors.S1-1.carriers.L800=10")
    assert carried["S1-1-high"] == pytest.approx(carried["S1-1-L800"], rel=0.5)


def test_a_variant_may_name_a_sector_that_has_marks_in_its_name():
    base = BASE | {"network": {"sites": [{"name": "a=b; c", "x_m": 0, "y_m": 0}]}}
    variant = 'sectors."a=b; c-1".split=true; sectors."a=b; c-2".carriers={low=20}'
    _, arm = make_arms(base, [], [variant], load_scenario)
    assert list(arm.scenario.sectors) == ["a=b; c-1", "a=b; c-2"]
