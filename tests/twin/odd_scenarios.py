"""Random valid scenarios, which test_odd_scenarios runs with Numba's bounds checks on."""

import random
from tempfile import TemporaryDirectory

import numpy as np

from celltwin.bridge import Controller
from celltwin.lab import run
from celltwin.twin import Twin
from celltwin.twin.resolved import ResolvedScenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.settings import SETTINGS
from celltwin.twin.state_checks import check_state


class Restless(Controller):
    ue_reports = True

    def __init__(self, rng):
        self.rng = rng

    def act(self, observation):
        info, reports = self.rng.choice(observation.network.welcome.settings), observation.ues[:2]
        targets = {r.ue: self.rng.choice(observation.network.cell_names) for r in reports}
        return {info.name: self.rng.choice([info.low, info.high]), "handovers": targets}


def carrier(rng):
    pick = rng.choice
    lte = {"bandwidth_mhz": pick([1.4, 3, 5, 10, 15, 20]), "tdd": pick([False, False, 0, 2, 5])}
    khz = pick([15, 30])
    nr = {
        "technology": "nr",
        "subcarrier_spacing_khz": khz,
        "bandwidth_mhz": pick([5, 25, 50 if khz == 15 else 100]),
        "tdd": pick([False, True, "DDDDDDDSUU", "DS", "UD", "DSSSU", "D" * 19 + "U", "D" + "U" * 19]),
        "special_slot_symbols": pick([5, 13]),
    }
    return pick([lte, nr]) | {
        "frequency_mhz": pick([400, 7000]),
        "antennas": pick([False, False, "1x2", "4x2", "4x4"]),
        "modulation": pick([False, "64qam", "256qam"]),
        "beam_gain_db": pick([False, 0, 30]),
    }


def capability(rng, carriers):
    most = rng.choice([1, 2, 3, 5, 5])
    has_lte = any("technology" not in one for one in carriers.values())
    modes = [False, "standalone", *["none"] * has_lte, *["en_dc"] * (has_lte and most > 1)]
    return {"max_carriers": most, "aggregating_share": rng.choice([0.5, 1]), "nr_mode": rng.choice(modes)}


def scenario(rng):
    pick = rng.choice
    places = [
        {"per_sector": pick([0, 1, 12])},
        {"count": pick([1, 30]), "movement": "random", "speed_mps": pick([0.01, 150])},
        {
            "count": pick([5, 80]),
            "hotspots": [{"x_m": pick([0, 9000]), "y_m": 0, "radius_m": pick([1, 300])}],
            "movement": pick(["static", "random"]),
        },
        {"count": 4, "movement": "route", "route_m": [[0, 0], [0, 0], [-700, 333]], "speed_mps": 90},
        {"positions_m": [[0, 0], [1e6, -1e6]]},
    ]
    traffic = [{"traffic": kind} for kind in ("full_buffer", "iot", "none")]
    traffic += [
        {
            "offered_mbps": pick([0, 0.5, 40]),
            "file_mb": pick([0.02, 500]),
            "file_sizes": pick(["pareto", "lognormal"]),
            "patience": pick(["1ms", "1min"]),
            "video_share": pick([0, 1]),
            "video_mbps": pick([0.05, 1000]),
            "hourly_offset_db": pick([0, [-20, 20] * 12]),
        }
    ] * 3
    carriers = {f"c{n}": carrier(rng) for n in range(pick([1, 2, 3, 3, 6]))}
    groups = range(pick([0, 1, 3, 3]))
    raw = {
        "duration": "6s",
        "fidelity": pick(["tti", "flow"]),
        "focus": pick(["*", "*", "controlled"]),
        "zoom_at": pick(["3s", "1h"]),
        "network": {
            "sites": pick([1, 7]),
            "site_distance_m": pick([20, 500, 20_000]),
            "wrap_around": pick([True, False]),
        },
        "carriers": carriers,
        "settings": {
            "on": pick([True, True, True, False]),
            "iot_rate": pick([0, 0.5, 1]),
            "overhead": pick([0, 0.95]),
            "peak_rate_mbps": pick([0.05, 1000]),
            "quality_offset_db": pick([-40, 0, 40]),
            "secondary_threshold_dbm": pick([-140, -112]),
            "a6_offset_db": pick([-15, 2]),
            "activation_kb": pick([0, 9]),
            "time_to_trigger_ms": pick([0, 320]),
        },
        "propagation": {"model": pick(["macro", "uma", "free_space"]), "penetration_db": pick([0, 20, 200])},
        "link": {
            "scheduler": pick(["round_robin", "proportional_fair"]),
            "antennas": pick(["1x1", "2x2"]),
            "fading": pick(["none", "selective"]),
            "iot_priority": pick(["equal", "leftover"]),
            "subband_cqi": pick([True, False]),
            "max_transmissions": pick([1, 8]),
            "cqi_delay": pick(["0s", "14ms"]),
            "control_symbols": pick([False, 3]),
        },
        "rrc": {
            "setup_delay": pick(["0s", "80ms"]),
            "inactivity_timer": pick(["1ms", "1s"]),
            "t310": pick(["0s", "1s"]),
            "handover_preparation": pick(["0s", "50ms"]),
            "activation_delay": pick(["0s", "24ms"]),
            "deactivation_timer": pick(["0s", "320ms"]),
            "release_margin_db": pick([0, 30]),
        },
        "ues": {f"g{n}": pick(places) | pick(traffic) | capability(rng, carriers) for n in groups},
        "roles": {"balancer": {"period": pick(["170ms", "1s"]), "delay": pick(["0s", "250ms"])}},
        "output": {"events": True, "downloads": True, "ttis": ["1s", "4s"]},
    }
    # The keys are drawn apart, so some have no effect beside the others. They must do no harm either.
    return raw | {"unused": [one.key for one in ResolvedScenario(Scenario.model_validate(raw)).idle]}


def meddle(twin, rng):
    """Downloads of its own, new settings, sleep, and the checks that a snapshot would meet."""
    simulated = [cell for cell in twin.cells if twin.resolved.simulated[cell.index]]
    while len(twin.ues):
        yield twin.timeout(rng.choice([1, 30, 400]))
        twin.ues[rng.randrange(len(twin.ues))].download(rng.choice([1, 20_000, 10**7]))
        setting = rng.choice(["secondary_threshold_dbm", "a6_offset_db", "max_carriers", "activation_kb"])
        rng.choice(simulated).set(**{setting: rng.choice([SETTINGS[setting].low, SETTINGS[setting].high])})
        if not twin.resolved.focused:
            rng.choice(simulated).set(sleep=rng.choice([0, 1, 1]))
        check_state(twin.snapshot().tables, twin.static.tables)


def check(seed):
    rng, twins = random.Random(seed), []

    def setup(twin):
        twins.append(twin)
        twin.process(meddle(twin, random.Random(seed)))

    result = run(scenario(rng), Restless(rng), seed=seed, setup=setup)
    ues, cells = twins[0].ue_readings(), result.cells
    lacking = {name for name, value in result.kpis.items() if not np.isfinite(value)}
    assert lacking in (set(), {"t_min_mbps", "t_std_mbps"})  # Every controlled cell may be off.
    assert (ues["offered_bits"] == ues["delivered_bits"] + ues["queued_bits"] + ues["dropped_bits"]).all()
    assert cells["prb_utilisation"].between(0, 1 + 1e-6).all()
    assert (cells["active_users"] <= cells["connected_users"] + 1e-9).all()
    numbers = cells.drop(columns=["time", "cell", "user_throughput_mbps", "cqi", "bler"])
    assert (numbers >= 0).all(axis=None)
    if not twins[0].resolved.focused:
        assert np.isclose(cells["sent_volume_mb"].sum(), ues["delivered_bits"].sum() / 8e6, rtol=1e-5)
    with TemporaryDirectory() as folder:  # No true state may fail the checks on a snapshot.
        twins[0].save(f"{folder}/twin.npz")
        assert Twin.load(f"{folder}/twin.npz").ue_readings().tobytes() == ues.tobytes()


if __name__ == "__main__":
    import sys

    for seed in range(*map(int, sys.argv[1:])):
        print(seed, flush=True)
        check(seed)
