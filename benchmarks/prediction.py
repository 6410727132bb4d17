"""Do the intervals of what-ifs cover the truth? On made-up networks, of which a twin sees only the counters.

    python benchmarks/prediction.py [FIRST [COUNT]]

Networks are drawn from their numbers. Those below 210 served to choose what the plausible twins vary.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin import lab
from celltwin.lab.calibration.calibrating import Calibration

Keys = dict[str, Any]
PRB, RATE = "prb_utilisation", "user_throughput_mbps"
EXPORTED = ["time", "cell", "connected_users", "dl_volume_mb", PRB, RATE]
SOMETIMES_EXPORTED = ["cqi", "connections", "handovers"]
WIDTHS_MHZ = {800: (5, 10, 10), 1800: (10, 15, 20, 20), 2600: (10, 20)}
SPACINGS_M = {"macro": (400, 2000), "uma": (350, 700), "38901_uma": (300, 600), "38901_rma": (1200, 3500)}
PATTERNS = ["residential", "office", "mall", "station"]
BUSY_HOURS = {"start": "2024-03-06T20:00:00", "duration": "2h"}
SEEDS, EXPORT_WINDOW, TRUE_WINDOW, FIT_WINDOW = 16, "3min", "30min", "3min"


@dataclass(frozen=True)
class Hidden:
    scenario: Keys
    counters: list[str]
    told: Keys
    """Options of `calibrate`."""
    what_ifs: dict[str, Keys]


def draw_sites(rng: np.random.Generator, widths_mhz: dict[str, int], spacing_m: float) -> pd.DataFrame:
    """One site, or three with at most two carriers. Neither places nor antennas are on a grid."""
    rows = []
    for number, site in enumerate(
        ["Mill", "Park", "Dock"][: 1 if len(widths_mhz) > 2 else rng.choice([1, 1, 3])]
    ):
        place_m = spacing_m * (np.exp(2j * np.pi * number / 3) / 3**0.5 + rng.normal(0, 0.08, 2) @ [1, 1j])
        height_m, turn_deg = rng.uniform(22, 40), rng.uniform(0, 120)
        for sector in (1, 2, 3):
            aimed_deg = np.degrees(np.arctan(height_m / (rng.uniform(0.25, 0.6) * spacing_m)))
            own = {"site": site, "sector": f"{site}-{sector}", "x_m": place_m.real, "y_m": place_m.imag}
            own |= {"azimuth_deg": (turn_deg + 120 * sector + rng.normal(0, 10)) % 360}
            own |= {"height_m": height_m, "tilt_deg": np.clip(aimed_deg, 2, 14)}
            rows += [
                {"cell": f"{site}_{band}_{sector}", "band": band, "bandwidth_mhz": mhz} | own
                for band, mhz in widths_mhz.items()
            ]
    return pd.DataFrame(rows).round(1)


def draw_users(rng: np.random.Generator, widths_mhz: dict[str, int]) -> Keys:
    """Most stand still and keep to a carrier. The others move, and camp by the cells' priorities."""
    sector_mbps, moving = rng.uniform(0.6, 1.5) * sum(widths_mhz.values()), rng.uniform(0.1, 0.3)
    common: Keys = {
        "offered_mbps": sector_mbps / 300,
        "file_sizes": str(rng.choice(["lognormal", "uniform"])),
        "file_mb": np.exp(rng.uniform(np.log(0.3), np.log(2))),
        "files_per_session": int(rng.integers(2, 6)),
        "reading_s": rng.uniform(1, 10),
    }
    if rng.random() < 0.6:
        common |= {"video_share": rng.uniform(0.3, 0.9), "video_mbps": rng.uniform(2, 8)}
    if rng.random() < 0.5:
        common |= {"max_carriers": len(widths_mhz), "aggregating_share": rng.uniform(0.3, 0.9)}
    camping = {band: mhz * rng.lognormal(0, 0.3) for band, mhz in widths_mhz.items()}
    street = {"per_sector": round(300 * moving), "movement": "random", "speed_mps": rng.uniform(1, 8)}
    return {
        "homes": common | {"per_sector": round(300 * (1 - moving)), "camping": camping},
        "street": common | street,
    }


def draw_network(number: int, folder: Path) -> Hidden:
    """Even numbers give the calibration a site table, and odd ones only the cells' names."""
    rng = np.random.default_rng(number)
    frequencies_mhz = [(800, 1800), (800, 1800), (1800, 2600), (800, 1800, 2600)][rng.integers(4)]
    widths_mhz = {f"L{mhz}": int(rng.choice(WIDTHS_MHZ[mhz])) for mhz in frequencies_mhz}
    model = str(rng.choice(list(SPACINGS_M)))
    spacing_m = rng.uniform(*SPACINGS_M[model])
    sites = draw_sites(rng, widths_mhz, spacing_m)
    sites.to_csv(folder / "sites.csv", index=False)

    *_, highest = widths_mhz
    mobility = {"settings.a3_offset_db": int(rng.integers(1, 4)), "settings.a2_threshold_dbm": -114}
    mobility |= {f"carriers.{band}.reselection_priority": 3 + n for n, band in enumerate(widths_mhz)}
    capped, signalling = rng.random(2) < 0.6
    carriers = {
        band: {"overhead": signalling * rng.uniform(0.02, 0.12)}
        | ({"peak_rate_mbps": rng.uniform(1.5, 5) * mhz} if capped else {})
        for band, mhz in widths_mhz.items()
    }
    propagation: Keys = {"model": model}
    network: Keys = {"sites": str(folder / "sites.csv"), "terrain_seed": number + 2}
    network |= {"site_distance_m": spacing_m} if sites["site"].nunique() == 1 else {}
    if model == "macro":
        propagation["shadowing_db"], network["planned_walls_db"] = rng.uniform(6, 10), rng.uniform(10, 25)
    else:
        propagation["indoor_share"] = rng.uniform(0.4, 0.8)
    areas = [
        {
            "sectors": sector,
            "scale": rng.lognormal(0, 0.25),
            "pattern": str(rng.choice(PATTERNS, p=[0.7, 0.1, 0.1, 0.1])),
        }
        for sector in sites["sector"].unique()
    ]
    scenario = {
        "duration": "3d",
        "fidelity": "flow",
        "network": network,
        "propagation": propagation,
        "link": {
            "idle_interference": rng.uniform(0.05, 0.25),
            "antennas": str(rng.choice(["2x2", "2x2", "4x4"])),
        },
        "carriers": carriers,
        "ues": draw_users(rng, widths_mhz),
        "demand": {"noise": 0.15, "seed": number, "areas": areas},
        "output": {"interval": "1h"},
    }

    narrowest, dbm = min(widths_mhz, key=widths_mhz.__getitem__), int(rng.integers(-105, -94))
    lets_go = {"a2_threshold_dbm": dbm + 2, "a5_threshold1_dbm": dbm, "a5_threshold2_dbm": dbm - 4}
    what_ifs = {
        "40 % more traffic": {"demand.scale": 1.4},
        "A carrier off": {f"cells.{highest if len(widths_mhz) > 2 else narrowest}.on": False},
        "A mobility threshold": {f"cells.{highest}": lets_go},
    }
    if (mhz := widths_mhz[narrowest]) < 20:
        what_ifs["A wider carrier"] = {f"carriers.{narrowest}.bandwidth_mhz": min(2 * mhz, 20)}
    counters = EXPORTED + SOMETIMES_EXPORTED * (rng.random() < 0.5)
    told = {"overrides": mobility, "cells": None if number % 2 else folder / "sites.csv"}
    return Hidden(scenario, counters, told, what_ifs)


def calibrated(hidden: Hidden, folder: Path) -> Calibration:
    """The what-ifs' hours are exported from the long run, or chance would give the twin other demand."""
    runs = [
        lab.run(hidden.scenario, overrides=hidden.told["overrides"] | keys).cells[hidden.counters]
        for keys in ({"training_window": EXPORT_WINDOW}, BUSY_HOURS | {"training_window": TRUE_WINDOW})
    ]
    pd.concat(runs).drop_duplicates(["time", "cell"], keep="last").to_csv(folder / "export.csv", index=False)
    return lab.calibrate(folder / "export.csv", out=folder / "fit", **hidden.told)


def knowledge(hidden: Hidden, fit: Calibration) -> str:
    if hidden.told["cells"]:
        return "site table"
    true_mhz = pd.read_csv(hidden.scenario["network"]["sites"], index_col="cell")["bandwidth_mhz"]
    right = fit.cells["cell"].map(true_mhz).eq(fit.cells["bandwidth_mhz"]).all()
    return "names, widths guessed right" if right else "names, a width guessed wrong"


def changes(scenario: Keys | Path, what_ifs: dict[str, Keys], overrides: Keys, seeds: int) -> pd.DataFrame:
    """By what-if and KPI, in the busy hours of the export's last day."""
    table = lab.compare(
        scenario, variants=list(what_ifs.values()), overrides=BUSY_HOURS | overrides, seeds=seeds, jobs=0
    ).differences
    table["what_if"] = table["arm"].map(dict(zip(table["arm"].unique(), what_ifs, strict=True)))
    return table[table["kpi"].isin([PRB, RATE])].set_index(["what_if", "kpi"])


def true_changes(hidden: Hidden) -> pd.DataFrame:
    """One long run, since another seed would put the network's users elsewhere."""
    return changes(
        hidden.scenario, hidden.what_ifs, hidden.told["overrides"] | {"training_window": TRUE_WINDOW}, 1
    )


def judged(true: pd.DataFrame, claimed: pd.DataFrame) -> pd.DataFrame:
    """In points of PRB use, and in per cent of the true throughput before the change."""
    unit = true["first"].where(true.index.get_level_values("kpi") == RATE, 1) / 100
    table = claimed[["difference", "low", "high"]].assign(true=true["difference"]).div(unit, axis=0)
    return table.assign(covered=table["true"].between(table["low"], table["high"]))


def summary(table: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    sizes = table.assign(
        change=table["true"].abs(),
        error=(table["difference"] - table["true"]).abs(),
        width=table["high"] - table["low"],
    ).groupby(by)
    counts = sizes["covered"].agg(covered="sum", of="size")
    return counts.join(sizes[["change", "error", "width"]].median().add_prefix("median ").round(1))


def main(first: int = 210, count: int = 20) -> None:
    tables = []
    for number in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            hidden = draw_network(number, Path(folder))
            fit = calibrated(hidden, Path(folder))
            claimed = changes(fit.scenario, hidden.what_ifs, {"training_window": FIT_WINDOW}, SEEDS)
            tables.append(own := judged(true_changes(hidden), claimed).assign(told=knowledge(hidden, fit)))
        print(f"Network {number}", own.round(1).to_string(), sep="\n", flush=True)
    table = pd.concat(tables)
    print(f"\n{summary(table, ['what_if', 'kpi']).to_string()}")
    print(f"\n{table.groupby(['told', 'what_if'])['covered'].agg(covered='sum', of='size').to_string()}")
    print(
        f"\nThe 95 % intervals cover {table['covered'].sum()} of {len(table)}: {table['covered'].mean():.0%}."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
