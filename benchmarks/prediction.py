"""Does a calibrated twin predict? It sees only a hidden network's counters, then both get the same change."""

import tempfile
from pathlib import Path

import pandas as pd

from celltwin import lab

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
EXPORTED = ["time", "cell", "connected_users", "prb_utilisation", "dl_volume_mb", "user_throughput_mbps"]
THRESHOLDS = {"a2_threshold_dbm": -98, "a5_threshold1_dbm": -100, "a5_threshold2_dbm": -104}
CHANGES = {
    "40 % more traffic": {"demand.scale": 1.4},
    "L800 off": {"cells.L800.on": False},
    "L1800 lets go at -100 dBm": {"cells.L1800": THRESHOLDS},
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        export, cells = Path(folder, "export.csv"), Path(folder, "cells.csv")
        lab.run(EXAMPLES / "town.toml").cells[EXPORTED].to_csv(export, index=False)
        known = pd.read_csv(EXAMPLES / "town-sites.csv")
        known.assign(reselection_priority=known["band"].map({"L800": 3, "L1800": 5})).to_csv(
            cells, index=False
        )
        fitted = lab.calibrate(export, cells=cells, out=Path(folder, "fit"))
        print(fitted.results["held_out"])
        day = {"start": "2024-03-08T00:00:00", "duration": "1d"}
        # One seed, since another would put the hidden network's UEs elsewhere.
        for name, change in CHANGES.items():
            true, predicted = (
                lab.compare(scenario, variants=[change], overrides=day, seeds=1).differences.set_index("kpi")
                for scenario in (EXAMPLES / "town.toml", fitted.scenario)
            )
            for kpi in ("prb_utilisation", "user_throughput_mbps"):
                a, b = (table.loc[kpi, "difference"] for table in (true, predicted))
                print(f"{name}: {kpi} changes by {a:+.3g}, predicted {b:+.3g} ({b / a - 1:+.0%})")


if __name__ == "__main__":
    main()
