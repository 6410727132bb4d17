"""A calibration's radio units, and their watts if the export has energy."""

from typing import Any

import pandas as pd

from celltwin.lab.calibration.cells import GUESSED
from celltwin.twin.scenario import Energy


def with_units(raw: dict[str, Any], cells: pd.DataFrame) -> dict[str, Any]:
    """A guessed frequency is no reason to think that carriers share amplifiers."""
    given = raw.get("energy", {})
    guessed = cells[["frequency_mhz" in marks.split() for marks in cells[GUESSED]]]
    if guessed.empty or Energy.model_validate(given).model == "earth":
        return raw
    apart = {"cells": guessed["cell"].tolist(), "shared": False}
    return raw | {"energy": given | {"units": {"guessed": apart} | given.get("units", {})}}
