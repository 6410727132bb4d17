"""The optional columns are read where their meaning is clear, and never disturb the others."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from celltwin.data.counters import read_counters
from celltwin.lab.importing import import_table

BASE = pd.DataFrame(
    {
        "time": pd.date_range("2025-03-12 10:00", periods=4, freq="h").repeat(2),
        "cell": ["A1", "A2"] * 4,
        "site": "A",
        "DL Volume (MB)": np.arange(100.0, 900.0, 100.0),
        "L.Traffic.User.Avg": 20.0,
    }
)
PEAKS = {f"DL Maximum User Number With {n}CC CA Enabled": users for n, users in ((2, 6), (3, 3), (4, 1))}
HUAWEI = [f"L.HHO.{node}eNB.{freq}Freq.Exec" for node in ("Intra", "Inter") for freq in ("Intra", "Inter")]


@pytest.fixture
def read(tmp_path):
    def read(extra, **options):
        BASE.assign(**extra).to_csv(tmp_path / "export.csv", index=False)
        return read_counters(tmp_path / "export.csv", **options)

    return read


@pytest.mark.parametrize(
    ("extra", "name", "value"),
    [
        ({"average ta(m)": 661}, "timing_advance_m", 661),
        ({"Avg UE distance": 1.25}, "timing_advance_m", 1250),
        ({"Avg UE distance (m)": 900, "Max UE distance (m)": 4000}, "timing_advance_m", 900),
        ({"Average TA index": 10}, "timing_advance_m", 781.2),
        ({"Mean TA (78.12m)": 10}, "timing_advance_m", 781.2),
        ({n + end: v for n in HUAWEI for end, v in (("AttOut", 9), ("SuccOut", 7))}, "handovers", 28),
        ({"pmCellHoExeAttLteIntraF": 30, "pmCellHoExeAttLteInterF": 4}, "handovers", 34),
        ({"SUCC_INTRA_ENB_HO (M8009C7)": 5, "SUCC_INTER_ENB_HO (M8014C7)": 6}, "handovers", 11),
        ({"Intra-freq HO Success": 30, "Inter-freq HO Success": 4, "HO Attempts": 40}, "handovers", 34),
        ({"Total HO Success": 34, "Intra-freq HO Success": 30}, "handovers", 34),
        (
            {"Intra-freq HO Att": 8, "Intra-eNB HO Att": 3, "Inter-eNB HO Att": 7, "X2 HO Att": 6},
            "handovers",
            10,
        ),
        ({"handovers_in": 3, "handovers": 97}, "handovers", 97),
        (PEAKS | {"Max RRC Connected Ue": 40}, "aggregating_share", 0.25),
        (PEAKS | {"Max RRC Connected Ue": 8}, "aggregating_share", 1),
        (PEAKS, "aggregated_carriers", 2.5),
        ({"L.Traffic.User.PCell.DL.Avg": 5}, "aggregating_share", 0.25),
        ({"Avg UEs with 1 SCell": 6, "Avg UEs with 2 SCells": 2}, "aggregating_share", 0.4),
        ({"Avg UEs with 1 SCell": 6, "Avg UEs with 2 SCells": 2}, "aggregated_carriers", 2.25),
        ({"CA_SCELL_CONF_UE_AVG (M8001C495)": 500}, "aggregating_share", 0.25),
        ({"L.Traffic.User.SCell.DL.Avg": 3.5}, "secondary_users", 3.5),
        ({"PEE.Energy": [0.4, 0.6] * 4}, "energy_kwh", [0.4, 0.6] * 4),
        ({"Energy consumption (Wh)": [400, 600] * 4}, "energy_kwh", [0.4, 0.6] * 4),
        ({"Site power consumption (kWh)": 3.0}, "energy_kwh", 3),
        ({"RRU Energy Consumption (Wh)": [400, 600] * 4}, "energy_kwh", [0.4, 0.6] * 4),
        ({"Cell energy (kWh)": [1, 2] * 4, "Site energy (kWh)": 4}, "energy_kwh", [1, 2] * 4),
        ({"Energy (k Wh)": [0.4, 0.6] * 4}, "energy_kwh", [0.4, 0.6] * 4),
        ({"Energy (kW.h)": [0.4, 0.6] * 4}, "energy_kwh", [0.4, 0.6] * 4),
        ({"RRC Setup Attempt Number (Def)": 726}, "connections", 726),
        ({"RRC Setup Attempt Number": 726, "RRC Setup Success Number": 720}, "connections", 720),
        ({"L.RRC.ConnReq.Att": 726, "L.RRC.ConnReq.Succ": 720}, "connections", 720),
    ],
)
def test_a_supplement_is_read_and_reads_back(read, tmp_path, extra, name, value):
    plain, table = read({}).table, read(extra).table
    assert_allclose(table[name], value)
    assert_frame_equal(table[plain.columns], plain)
    import_table(tmp_path / "export.csv", tmp_path / "tidy.csv")
    assert_frame_equal(read_counters(tmp_path / "tidy.csv").table, table)


@pytest.mark.parametrize(
    "name",
    [
        "Intra-eNB HO Success Rate (%)",
        "HO Success (%)",
        "Intra eNB HO SR",
        "Number of Incoming intra-eNB Handover Success",
        "Handover Preparation Failure",
        "VoLTE HO Attempts",
        "RRC Setup Success Rate",
        "RRC Re-establishment Attempts",
        "UL Maximum User Number With 2CC CA Enabled",
        "Average CA capable UEs",
        "Energy saving (kWh)",
        "Average power consumption (W)",
        "L.RA.TA.UE.Index3",
    ],
)
def test_a_look_alike_is_not_taken(read, name):
    assert_frame_equal(read({name: np.arange(8) + 11}).table, read({}).table)


@pytest.mark.parametrize(
    ("extra", "name"),
    [
        ({"Average TA": 12}, "timing_advance_m"),
        ({"Avg UE distance": 850}, "timing_advance_m"),
        ({"average ta(m)": 0.9}, "timing_advance_m"),
        ({"HO Success": 99.5}, "handovers"),
        ({"Intra eNB HO attempts": 12}, "handovers"),
        ({"handovers": ["many", *"1234567"]}, "handovers"),
        (PEAKS, "aggregating_share"),
        ({"L.Traffic.User.PCell.DL.Avg": 500}, "aggregating_share"),
        ({"aggregated_carriers": 1}, "aggregated_carriers"),
        ({"Energy consumption": [1, 2] * 4}, "energy_kwh"),
        ({"energy_kwh": 4000}, "energy_kwh"),
        ({"RRC Setup Attempt Number": ["?!", *"1234567"]}, "connections"),
    ],
)
def test_a_doubtful_one_is_left_out_with_a_note(read, extra, name):
    plain, counters = read({}).table, read(extra)
    assert name not in counters.table
    assert any(note.startswith(f"{name} was left out") for note in counters.notes)
    assert_frame_equal(counters.table[plain.columns], plain)


def test_a_supplement_can_be_mapped(read):
    columns = {"timing_advance_m": "Abstand:km", "handovers": "Raus 1 + Raus 2"}
    table = read({"Abstand": 0.5, "Raus 1": 90, "Raus 2": 5}, columns=columns).table
    assert (table["timing_advance_m"].iloc[0], table["handovers"].iloc[0]) == (500, 95)


@pytest.mark.parametrize("cells", [BASE["cell"], "elsewhere"])
def test_a_sheet_of_supplements_adds_columns_but_no_rows(read, tmp_path, cells):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        BASE.to_excel(book, sheet_name="Traffic", index=False)
        mobility = BASE[["time"]].assign(**{"cell": cells, "HO Attempts": np.arange(8)})
        mobility[::-1].to_excel(book, sheet_name="Mobility", index=False)
    expected = read({} if isinstance(cells, str) else {"handovers": np.arange(8)}).table
    assert_frame_equal(read_counters(tmp_path / "book.xlsx").table, expected)
