"""Times the import of million-row exports against a bare pandas.read_csv of the same file.

python benchmarks/import_table.py [ROWS]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from celltwin.lab.importing import import_table

HOURS = 500


def tidy(rows: int) -> pd.DataFrame:
    """Made-up hourly counters in which every second cell sleeps at night."""
    cells = rows // HOURS
    rng = np.random.default_rng(1)
    times = pd.date_range("2025-03-03", periods=HOURS, freq="h").repeat(cells)
    cell = np.tile(np.arange(cells), HOURS)
    load = rng.uniform(0.02, 0.9, cell.size)
    load[(cell % 2 == 1) & (times.hour < 4)] = np.nan
    columns = {
        "connected_users": (60 * load).round(1),
        "active_users": (3 * load).round(3),
        "prb_utilisation": load.round(3),
        "dl_volume_mb": (15_000 * load).round(1),
        "user_throughput_mbps": (35 - 30 * load).round(2),
        "cqi": (11 - 2 * load).round(2),
    }
    names = np.array([f"SITE{number // 6:04}_{number % 6 + 1}" for number in range(cells)])
    return pd.DataFrame({"time": times, "cell": names[cell], **columns})


def _written(times: pd.Series, layout: str) -> np.ndarray:
    codes, distinct = pd.factorize(times)
    return distinct.strftime(layout).to_numpy()[codes]


def huawei(table: pd.DataFrame, path: Path) -> dict:
    bits = table["dl_volume_mb"] * 8e6
    grouped = {
        "L.Thrp.bits.DL (bit)": bits,
        "L.Thrp.bits.DL.LastTTI (bit)": bits / 4,
        "L.Thrp.Time.DL.RmvLastTTI (ms)": 0.75 * bits / table["user_throughput_mbps"] / 1000,
        "L.Thrp.bits.UL (bit)": bits / 10,
    }
    export = pd.DataFrame(
        {
            "Start Time": _written(table["time"], "%m/%d/%Y %H:%M"),
            "eNodeB Name": table["cell"].str[:-2],
            "Cell Name": table["cell"],
            "L.Traffic.User.Avg": table["connected_users"],
            "L.Traffic.ActiveUser.DL.Avg": table["active_users"],
            "L.ChMeas.PRB.DL.Used.Avg": (100 * table["prb_utilisation"]).round(1),
            "L.ChMeas.PRB.DL.Avail": 100,
            **{name: values.map("{:,.0f}".format, na_action="ignore") for name, values in grouped.items()},
            "Average CQI": table["cqi"],
        }
    )
    path.write_text("Hourly query\n\n" + export.to_csv(index=False, na_rep="NIL"), encoding="utf-8-sig")
    return {"skiprows": 2, "low_memory": False}


def ericsson(table: pd.DataFrame, path: Path) -> dict:
    kbit = (table["dl_volume_mb"] * 8000).round()
    columns = {
        "DATE_ID": _written(table["time"], "%d.%m.%Y"),
        "HOUR_ID": table["time"].dt.hour,
        "EUtranCellFDD": table["cell"],
        "pmRrcConnLevSum": (720 * table["connected_users"]).round(),
        "pmRrcConnLevSamp": 720,
        "pmActiveUeDlSum": (3.6e6 * table["active_users"]).round(),
        "pmPdcpVolDlDrb": kbit,
        "pmPdcpVolDlDrbLastTTI": kbit / 4,
        "pmUeThpTimeDl": (0.75 * kbit / table["user_throughput_mbps"]).round(),
        "DL PRB Utilization (%)": (100 * table["prb_utilisation"]).round(1),
        "Average CQI": table["cqi"],
    }
    pd.DataFrame(columns).to_csv(path, index=False, sep=";", decimal=",")
    return {"sep": ";", "decimal": ","}


def plain(table: pd.DataFrame, path: Path) -> dict:
    table.to_csv(path, index=False)
    return {}


def shuffled(table: pd.DataFrame, path: Path) -> dict:
    return plain(table.sample(frac=1, random_state=1), path)


def best_s(work: Callable[[], object]) -> float:
    spent = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        spent.append(time.perf_counter() - began)
    return min(spent)


def command(*arguments: object) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)


def main() -> None:
    table = tidy(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
    print(f"{len(table):,} rows, wall seconds, best of 3, and the ratio to read_csv")
    print(f"{'':10}{'in one process':^42}{'as commands':^26}")
    print(f"{'layout':10}{'read_csv':>10}{'read':>16}{'read and write':>16}{'read_csv':>10}{'import':>16}")
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "export.csv"), Path(folder, "tidy.csv")
        for layout in (plain, shuffled, huawei, ericsson):
            options = layout(table, path)
            bare_s = best_s(partial(pd.read_csv, path, **options))
            read_s = best_s(partial(import_table, path))
            whole_s = best_s(partial(import_table, path, out, overwrite=True))
            script_s = best_s(command("-c", f"import pandas; pandas.read_csv({str(path)!r}, **{options})"))
            cli_s = best_s(
                command(
                    "-c",
                    "from celltwin.lab.cli import main; main()",
                    "import",
                    path,
                    "--out",
                    out,
                    "--overwrite",
                )
            )
            print(
                f"{layout.__name__:10}{bare_s:10.2f}{read_s:10.2f} {read_s / bare_s:4.1f}x"
                f"{whole_s:10.2f} {whole_s / bare_s:4.1f}x"
                f"{script_s:10.2f}{cli_s:10.2f} {cli_s / script_s:4.1f}x"
            )


if __name__ == "__main__":
    main()
