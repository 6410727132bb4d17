"""3GPP's calibration results."""

from typing import Any

import numpy as np

from celltwin.lab.validation.check import Check
from celltwin.twin.engine import Twin

PERCENTILES = (5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95)
# TR 36.873, 8.2: the median of the companies' phase-1 results for 3D-UMa, by elements in the column.
COUPLING_GAIN_DB = {
    10: (-133.3, -129.9, -125.3, -121.3, -117.1, -112.3, -106.8, -101.1, -95.1, -86.5, -78.9),
    1: (-132.1, -129.0, -124.3, -120.2, -116.3, -112.3, -108.2, -104.0, -99.1, -91.6, -84.1),
}
GEOMETRY_DB = {
    10: (-1.4, -0.1, 1.7, 3.7, 5.9, 8.4, 11.2, 14.5, 18.5, 23.2, 25.4),
    1: (-3.1, -1.9, -0.1, 1.4, 3.0, 4.9, 7.2, 9.9, 13.5, 18.8, 22.6),
}
_ELEMENT_DBM = 46 - 10 * np.log10(12 * 50)
# TR 36.814, A.2.2, as recalled: the cell's mean and the 5th-percentile user, in bit/s/Hz.
CASE_1 = {"3d": (1.5, 0.035), "2d": (1.1, 0.026)}


def urban_macro() -> list[Check]:
    checks = []
    for elements in COUPLING_GAIN_DB:
        antenna = {"model": "column", "elements": elements, "gain_dbi": 8, "beamwidth_deg": 65}
        antenna |= {"vertical_beamwidth_deg": 65, "max_attenuation_db": 30, "max_vertical_attenuation_db": 30}
        scenario: dict[str, Any] = {
            "network": {"sites": 19, "height_m": 25},
            "propagation": {"model": "uma"},
            "antenna": antenna,
        }
        scenario |= {"settings": {"tilt_deg": 12}, "rrc": {"min_rsrp_dbm": -200}}
        dropped, found = Twin(scenario | {"ues": {"all": {"per_sector": 120, "traffic": "none"}}}), []
        for seed in range(1, 7):
            # Listed places spare drawing the whole map for each terrain.
            dropped.reset(seed)
            ues = {"positions_m": dropped.ue_readings()[["x_m", "y_m"]].tolist(), "traffic": "none"}
            found.append(Twin(scenario | {"ues": {"all": ues}}, {"network.terrain_seed": seed}).ue_readings())
        readings = np.concatenate(found)
        for name, curves, values_db, limit_db in (
            ("coupling gain", COUPLING_GAIN_DB, readings["rsrp_dbm"] - _ELEMENT_DBM, 1.5),
            ("geometry", GEOMETRY_DB, readings["sinr_db"], 1.0),
        ):
            ours = np.percentile(values_db, PERCENTILES)
            title = f"{name}, {elements} element{'s' * (elements > 1)}"
            checks += [
                Check(
                    "TR 36.873 urban macro",
                    f"{title}, {at} %",
                    theirs,
                    measured,
                    limit_db,
                    {"title": title, "x": "percentile", "y": "dB", "at": at},
                )
                for at, theirs, measured in zip(PERCENTILES, curves[elements], ours, strict=True)
            ]
    return checks


def case_1() -> list[Check]:
    link = {"antennas": "1x2", "scheduler": "round_robin", "round_robin_ues": 1, "subband_cqi": False}
    link |= {"cqi_period": "5ms", "cqi_delay": "6ms", "control_symbols": 3}
    checks, why = [], "the reference is recalled, not confirmed"
    for model, (cell, edge) in CASE_1.items():
        efficiency = []
        for seed in range(1, 5):
            twin = Twin(
                "full-buffer",
                {"network.sites": 19, "network.terrain_seed": seed, "antenna.model": model, "link": link},
                seed=seed,
            )
            twin.run("1s")
            before = twin.ue_readings()["delivered_bits"]
            twin.run("4s")
            efficiency.append((twin.ue_readings()["delivered_bits"] - before) / 3 / 10e6)
        for what, expected, measured, share in (
            ("cell mean", cell, 10 * float(np.mean(efficiency)), 0.15),
            ("5th percentile", edge, float(np.percentile(efficiency, 5)), 0.3),
        ):
            case = f"{model} antenna, {what}"
            checks.append(Check("3GPP case 1", case, expected, measured, share * expected, not_counted=why))
    return checks
