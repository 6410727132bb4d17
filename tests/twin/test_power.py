"""Radio units and their models. lab/validation/energy.py has the published figures."""

import tomllib

import numpy as np
import pytest

from celltwin.common.errors import InputError
from celltwin.lab.validation.energy import draws_w
from celltwin.twin import Meter, Twin
from celltwin.twin.loader import dump_scenario, load_scenario
from celltwin.twin.power import radio_units
from celltwin.twin.resolved import resolve_scenario

OWN = {"cells": "*", "shared": True, "full_w": 900, "idle_w": 400, "sleep_w": 100}


def second(mhz, **more):
    return {"carriers.M": {"frequency_mhz": mhz, "bandwidth_mhz": 20} | more}


def watts(twin, from_ms, until_ms):
    twin.advance(from_ms)
    meter = Meter(twin, np.arange(len(twin.cells)), ["energy_kwh", "prb_utilisation"])
    twin.advance(until_ms)
    kwh, prb = meter.read()
    return kwh * 3.6e9 / (until_ms - from_ms), prb


@pytest.mark.parametrize(
    ("source", "model"),
    [
        *((name, "earth") for name in ("macro-high", "macro-low", "steering", "full-buffer", "city-iot")),
        *((given, "earth") for given in ({"version": 1}, {"energy": {"slope": 4}}, {"extends": "steering"})),
        ({"description": "Calibrated to an export by the first release."}, "earth"),
        *((given, "earth") for given in ({}, {"ues": {"a": {"count": 1}}})),
        ({"ues": {"a": {"count": 1, "max_carriers": 2}}}, "measured"),
        *(
            (given, "measured")
            for given in ("city-5g", {"version": 2}, {"version": 1, "energy": {"model": "measured"}})
        ),
    ],
)
def test_what_exists_keeps_earth_also_when_written_out(source, model):
    scenario = load_scenario(source)
    assert scenario.energy.model == model
    assert load_scenario(tomllib.loads(dump_scenario(scenario))).energy == scenario.energy


def test_power_grows_with_width_and_antennas_and_massive_mimo_draws_the_papers_930_w():
    narrow, usual, four = (
        draws_w(own) for own in ({"carriers.L.bandwidth_mhz": 10}, {}, {"carriers.L.antennas": "4x4"})
    )
    assert narrow[0] == pytest.approx(280, abs=1)  # EARTH's radio head
    assert (np.diff([narrow, usual, four], axis=0) > 0).all()
    units = radio_units(resolve_scenario(load_scenario("full-buffer-nr")))
    assert next(units).full_w == pytest.approx(930, abs=2)


def test_less_transmit_power_leaves_the_hardware_as_it_is():
    usual, half = draws_w(), draws_w({"carriers.L.tx_power_dbm": 43})
    assert half[2] == usual[2] and half[0] - half[1] == pytest.approx((usual[0] - usual[1]) / 2, rel=0.01)


@pytest.mark.parametrize("fidelity", ["tti", "flow"])
def test_own_watts_are_drawn_and_a_shared_unit_saves_little_until_all_its_cells_sleep(fidelity):
    given = second(800) | {"energy.units.u": OWN, "ues.all.max_carriers": 2, "fidelity": fidelity}
    assert draws_w(given) == pytest.approx((900, 400, 100), rel=0.002)
    one_asleep = draws_w(given, {"carriers.M.sleep": True}, idle_interference=0)
    assert one_asleep == pytest.approx((650, 400, 100), rel=0.002)


@pytest.mark.parametrize(
    ("more", "units"),
    [
        (second(2040), 1),
        (second(2040, technology="nr", tdd=False), 1),
        (second(2040, tdd=True), 2),
        (second(1800), 2),
        (second(2040) | {"energy.units.M.shared": False}, 2),
    ],
)
def test_carriers_of_one_band_share_a_unit(more, units):
    base = {"network": {"sites": 1}, "carriers": {"L": {"frequency_mhz": 2000, "bandwidth_mhz": 20}}}
    assert len(list(radio_units(resolve_scenario(load_scenario(base, more))))) == 3 * units


def test_amplifiers_that_save_by_symbol_run_while_any_of_their_carriers_sends(small):
    given = {"link.idle_interference": 0, "energy.units.u": OWN, "duration": "20min", "demand.scale": 1.6}
    given |= {f"ues.{name}.camping": {"low": 0.3, "high": 0.7} for name in small["ues"]}
    (plain_w, prb), (saving_w, _) = (
        watts(Twin(small, given | {"energy.symbol_saving": saving}), 60_000, 1_200_000)
        for saving in (False, True)
    )
    empty = (1 - prb).reshape(3, 2).prod(axis=1) * 10 / 14
    assert prb.min() > 0.1 and prb.max() < 0.9
    assert (plain_w - saving_w).reshape(3, 2).sum(axis=1) == pytest.approx(300 * 244 / 338 * empty, rel=0.08)


def test_tr_38864_counts_a_further_carrier_as_0_7_and_charges_the_transition():
    carriers = {"L": {"frequency_mhz": 2000, "bandwidth_mhz": 20}}
    given = second(2020) | {"energy.model": "38864", "energy.units.u": {"cells": "*", "full_w": 26 * 17}}
    twin = Twin({"network": {"sites": 1}, "carriers": carriers, "settings": {"sleep": True}}, given)
    assert watts(twin, 0, 1000)[0][:2] == pytest.approx([10, 7], abs=0.002)
    twin.set("L", sleep=0)
    assert watts(twin, 1001, 11_001)[0][:2] == pytest.approx([10 * (1 + 17_000 / 10_000), 7], abs=0.002)


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"energy.units.low": {"idle_w": 300, "full_w": 200}}, "idle_w must not exceed full_w"),
        ({"energy.units.low.sleep_w": 300}, "S1-1-low would draw 300 W asleep"),
        ({"energy.units.lwo.idle_w": 100}, "energy.units.lwo"),
        ({"energy.model": "earth", "energy.units.low.idle_w": 100}, "energy.units has no effect"),
    ],
)
def test_watts_that_make_no_sense_are_refused(small, given, says):
    with pytest.raises(InputError, match=says):
        load_scenario(small, given)


def test_each_half_of_a_split_sector_has_a_unit_of_its_own():
    scenario = load_scenario({"version": 2, "network": {"sites": 1}, "sectors": {"S1-1": {"split": True}}})
    assert [unit.cells for unit in radio_units(resolve_scenario(scenario))] == [[0], [1], [2], [3]]


def test_earths_watts_do_not_switch_a_new_scenarios_model():
    with pytest.raises(InputError, match=r"energy.sleep_w has no effect.*energy.units"):
        load_scenario("city-5g", {"energy.sleep_w": 60})
