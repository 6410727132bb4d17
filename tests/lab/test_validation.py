import json

import pytest

from celltwin.lab.validation import agreement, ns3
from celltwin.lab.validation.validating import QUICK


@pytest.mark.parametrize("suite", QUICK, ids=lambda suite: getattr(suite, "func", suite).__name__)
def test_the_twin_meets_its_references(suite):
    checks = suite()
    assert checks and not [check for check in checks if not check.passed]


@pytest.mark.parametrize("case", ["steering", "macro-low, busy hour"])
def test_flow_agrees_with_tti(case):
    assert not [check for check in agreement.flow_against_tti(case) if not check.passed]


def test_further_cases_are_run_and_can_fail(cli, tmp_path, monkeypatch, chromium):
    monkeypatch.setattr("celltwin.lab.validation.validating.QUICK", [])
    case = {"serving_distance_m": 100, "interferer_distance_m": 1000, "sinr_db": 20.0, "mcs": 22}
    (tmp_path / "more.json").write_text(
        json.dumps({"families": {"two_cell_interference": {"cases": [case, case | {"sinr_db": 21}]}}})
    )
    assert cli("validate", "--quick", "--cases", "more.json", "--out", "v").status == 1
    stored = json.loads((tmp_path / "v/validation.json").read_text())
    assert [check["passed"] for check in stored["checks"]] == [True, True, False, True]
    assert "3 of 4" in chromium(tmp_path / "v/report.html")
    (tmp_path / "more.json").write_text(ns3.BUNDLED.read_text().replace('"n_users"', '"users"'))
    outcome = cli("validate", "--quick", "--cases", "more.json")
    assert outcome.status == 2 and "case 1: 'n_users'" in outcome.err
