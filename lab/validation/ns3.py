"""The cases of ns-3's LTE tests, each as a scenario. Its conventions apply here, never in the twin."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np

from celltwin.data.bands import BANDWIDTH_MHZ_BY_PRBS
from celltwin.data.errors import InputError, nearest_choice
from celltwin.data.text import decode, read_bytes
from celltwin.lab.validation.check import Check
from celltwin.twin.engine import Twin
from celltwin.twin.kernels import state, triggers
from celltwin.twin.link import noise_dbm
from celltwin.twin.log import Log
from celltwin.twin.propagation import UE_HEIGHT_M, antenna_gain_db
from celltwin.twin.radio_map import element_dbm
from celltwin.twin.scenario import Antenna

BUNDLED = Path(__file__).with_name("ns3.json")
Raw = dict[str, Any]
Figures = Iterator[tuple[str, float, float, float]]
"""What, expected, measured and tolerance."""
_NOTHING_SENT = -1


def free_space(setup: Raw, sites_m: list[float], ues_m: list[float], loss_db: float = 0, **link: Any) -> Raw:
    """A scenario of isotropic sites and full-buffer UEs on a line, with no fading."""
    bandwidth_mhz = BANDWIDTH_MHZ_BY_PRBS[setup["n_prb"]]
    carrier = {"frequency_mhz": setup["carrier_frequency_hz"] / 1e6, "bandwidth_mhz": bandwidth_mhz}
    sites = [{"name": f"S{n}", "x_m": x_m, "y_m": 0, "azimuths_deg": [0]} for n, x_m in enumerate(sites_m)]
    plain = {
        "antennas": "1x1",
        "fading": "none",
        "idle_interference": 0,
        "block_errors": False,
        "outer_loop": False,
    }
    return {
        "network": {"sites": sites, "height_m": UE_HEIGHT_M},
        "carriers": {"L": carrier | {"tx_power_dbm": setup["enb_tx_power_dbm"]}},
        "antenna": {"model": "isotropic", "gain_dbi": 0},
        "propagation": {"model": "free_space", "penetration_db": loss_db, "shadowing_db": 0},
        "link": plain | {"noise_figure_db": setup["ue_noise_figure_db"]} | link,
        "rrc": {"min_rsrp_dbm": -200, "q_out_db": -100, "q_in_db": -100},
        "ues": {"all": {"positions_m": [[x_m, 0] for x_m in ues_m], "traffic": "full_buffer"}},
    }


def _bytes_per_s(setup: Raw, distances_m: list[float], mcs: int | None, **link: Any) -> Any:
    link = {"usable_groups": setup["n_usable_rbg"], "block_errors": setup["block_errors"]} | link
    link |= {} if mcs is None else {"fixed_mcs": mcs}
    twin = Twin(
        free_space(
            setup, [0], distances_m, fairness_window=f"{setup.get('pf_averaging_window_tti', 99)}ms", **link
        )
    )
    twin.run(1000 * setup["warm_up_s"])
    before = twin.ue_readings()["delivered_bits"]
    twin.run(twin.now + 1000 * setup["measurement_duration_s"])
    return (twin.ue_readings()["delivered_bits"] - before) / 8 / setup["measurement_duration_s"]


def _equal_users(setup: Raw, limit: Raw, case: Raw, **link: Any) -> Figures:
    rates = _bytes_per_s(setup, [case["distance_m"]] * case["n_users"], case["mcs"], **link)
    expected = case["throughput_per_user_bytes_per_s"] * limit["expected_scale"]
    yield (
        "bytes/s, furthest UE",
        expected,
        rates[abs(rates - expected).argmax()],
        limit["relative"] * expected,
    )


def _round_robin(setup: Raw, limit: Raw, case: Raw) -> Figures:
    groups, users = setup["n_usable_rbg"], case["n_users"]
    # ns-3 leaves idle the groups that do not divide among its users.
    return _equal_users(
        setup, limit, case, scheduler="round_robin", usable_groups=groups // users * users or groups
    )


def _unequal_users(setup: Raw, limit: Raw, case: Raw) -> Figures:
    rates = _bytes_per_s(setup, case["distances_m"], None)
    for number, (expected, share) in enumerate(
        zip(case["throughput_share"], rates / rates.sum(), strict=True), 1
    ):
        yield f"share of UE {number}", expected, share, limit["absolute_share"]


def _first_mcs(twin: Twin) -> float:
    log = Log(twin, ttis=(20, 120))
    twin.run(120)
    grants = log.take()["ttis"].to_pydict()
    return next(
        (mcs for ue, mcs in zip(grants["ue"], grants["mcs"], strict=True) if ue == "all/1"), _NOTHING_SENT
    )


def _two_cells(setup: Raw, near_m: float, far_m: float) -> Twin:
    """A UE under each mast keeps both cells busy."""
    return Twin(
        free_space(
            setup, [-near_m, far_m], [0, -near_m, far_m], cqi_model="shannon_gap", scheduler="round_robin"
        )
    )


def _interference(setup: Raw, limit: Raw, case: Raw) -> Figures:
    twin = _two_cells(setup, case["serving_distance_m"], case["interferer_distance_m"])
    yield "SINR, dB", case["sinr_db"], twin.ues[0].sinr_db, limit["sinr_db"]
    yield "MCS", _NOTHING_SENT if case["mcs"] is None else case["mcs"], _first_mcs(twin), limit["mcs"]


def _link_adaptation(setup: Raw, limit: Raw, case: Raw) -> Figures:
    twin = Twin(free_space(setup, [0], [0], case["path_loss_db"], cqi_model="shannon_gap"))
    # The link budget, before kernels round it to 32 bits.
    snr_db = element_dbm(twin.blueprint)[0] - case["path_loss_db"] - noise_dbm(twin.scenario.link)
    yield "SNR, dB", case["snr_db"], snr_db, limit["snr_db"]
    yield "MCS", _NOTHING_SENT if case["mcs"] is None else case["mcs"], _first_mcs(twin), limit["mcs"]


def _heard(twin: Twin, ue: int, cell: int) -> Any:
    heard = twin.heard_cells(np.array([ue]))[0, 0]
    return heard[heard["cell"] == cell][0]


def _measurements(setup: Raw, limit: Raw, case: Raw) -> Figures:
    twin = _two_cells(setup, case["serving_distance_m"], case["neighbour_distance_m"])
    twin.run(20)
    for cell, name in enumerate(("serving", "neighbour")):
        heard, offset_db = _heard(twin, 0, cell), setup["rsrq_offset_to_full_load_ts36214_db"]
        yield f"{name} RSRP, dBm", case[f"{name}_rsrp_dbm"], heard["rsrp_dbm"], limit["rsrp_db"]
        yield f"{name} RSRQ, dB", case[f"{name}_rsrq_db"] + offset_db, heard["rsrq_db"], limit["rsrq_db"]


@numba.njit
def _entered(event: int, levels_dbm: Any, limits: Any, wait_ms: int, trigger: Any, on: Any) -> None:
    """Whether the twin's trigger is on in each millisecond, for a measurement each 200 ms."""
    triggers.clear(trigger[0])
    for now_ms in range(state.SAMPLE_MS, len(on)):
        if now_ms % state.SAMPLE_MS == 0 or now_ms == trigger[0].due_ms:
            serving_dbm, neighbour_dbm = levels_dbm[now_ms // state.SAMPLE_MS - 1]
            margin_db = triggers.margin_db(event, serving_dbm, neighbour_dbm, limits[0], limits[1])
            triggers.step(trigger[0], margin_db, limits[2], wait_ms, now_ms)
        on[now_ms] = trigger[0].on


def _events(setup: Raw, limit: Raw, case: Raw) -> Figures:
    scene, end_ms = setup["scenarios"][case["scenario"]], round(1000 * setup["duration_s"])
    sites_m = [x_m for x_m in (scene["serving_x_m"], scene["neighbour_x_m"]) if x_m is not None]
    twin = Twin(free_space(setup, sites_m, [point["x_m"] for point in scene["ue_track"]]))
    at_dbm = np.full((len(twin.ues), 2), state.SILENT_DB)
    at_dbm[:, : len(sites_m)] = [
        [_heard(twin, u, c)["rsrp_dbm"] for c in range(len(sites_m))] for u in range(len(twin.ues))
    ]
    # ns-3 measures the mean, in dB, of a sample each 5 ms.
    samples_ms = np.arange(0, end_ms // state.SAMPLE_MS * state.SAMPLE_MS, 5)
    where = (
        np.searchsorted(
            [round(1000 * point["from_time_s"]) for point in scene["ue_track"]], samples_ms, "right"
        )
        - 1
    )
    levels_dbm, on = at_dbm[where].reshape(-1, state.SAMPLE_MS // 5, 2).mean(axis=1), np.zeros(end_ms, bool)
    first = case["a3_offset_db"] if case["event"] == "A3" else case["threshold1_dbm"]
    limits = np.array([first, case["threshold2_dbm"] or 0, case["hysteresis_db"]], float)
    wait_ms = round(1000 * case["time_to_trigger_s"])
    _entered(state.DETAILS.index(case["event"]), levels_dbm, limits, wait_ms, np.zeros(1, state.TRIGGER), on)

    edges, times_ms = np.flatnonzero(np.diff(on, prepend=False, append=False)), list[int]()
    for enter_ms, leave_ms in edges.reshape(-1, 2).tolist():
        times_ms += range(enter_ms, leave_ms, round(1000 * case["report_interval_s"]))
        times_ms += [leave_ms] * (case["report_on_leave"] and leave_ms < end_ms)
    ours = {(t, min(max(math.floor(levels_dbm[t // state.SAMPLE_MS - 1, 0] + 141), 0), 97)) for t in times_ms}
    theirs = set(
        zip((round(1000 * s) for s in case["report_times_s"]), case["report_serving_rsrp_index"], strict=True)
    )
    yield "reports missing or extra", 0, len(ours ^ theirs), 0


def _antenna(setup: Raw, limit: Raw, case: Raw) -> Figures:
    antenna = Antenna(
        model="2d",
        gain_dbi=0,
        beamwidth_deg=case["beamwidth_deg"],
        max_attenuation_db=case["max_attenuation_db"],
    )
    angles_deg = np.array(
        [[case["azimuth_deg"] - case["orientation_deg"]], [case["inclination_deg"] - 90], [0]], float
    )
    yield "gain, dB", case["gain_db"], antenna_gain_db(antenna, *angles_deg)[0], limit["gain_db"]


FAMILIES: dict[str, Callable[[Raw, Raw, Raw], Figures]] = {
    "round_robin_throughput": _round_robin,
    "proportional_fair_throughput": _equal_users,
    "proportional_fair_unequal_distance": _unequal_users,
    "two_cell_interference": _interference,
    "link_adaptation": _link_adaptation,
    "rsrp_rsrq": _measurements,
    "event_triggers": _events,
    "parabolic_antenna": _antenna,
}


def ns3_cases(path: Path = BUNDLED) -> list[Check]:
    """A family of another file takes from the bundled one whatever its set-up and tolerance leave out."""
    checks, place, usual = [], "", json.loads(BUNDLED.read_bytes())["families"]
    try:
        for name, family in json.loads(decode(read_bytes(path), path))["families"].items():
            if name not in FAMILIES:
                raise InputError(f"there is no family {name!r}. {nearest_choice(name, FAMILIES)}")
            setup, limit = (usual[name][part] | family.get(part, {}) for part in ("setup", "tolerance"))
            for number, case in enumerate(family["cases"], 1):
                place = f"{name}, case {number}: "
                for what, expected, measured, tolerance in FAMILIES[name](setup, limit, case):
                    label = f"{case.get('id', number)}: {what}"
                    checks.append(
                        Check(f"ns-3 {name}", label, float(expected), float(measured), float(tolerance))
                    )
    except (KeyError, TypeError, AttributeError, ValueError, IndexError, ZeroDivisionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{path}: {place}{cause}. For the schema, see {BUNDLED}.") from None
    return checks
