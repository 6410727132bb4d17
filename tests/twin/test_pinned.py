import json
import runpy
from pathlib import Path

import numpy as np
import pytest

pinned = runpy.run_path(str(Path(__file__).with_name("pinned.py")))
PINS = json.loads(pinned["PINS"].read_text())


@pytest.mark.parametrize("case", pinned["CASES"])
def test_served_results_have_not_moved(case):
    """To the bit on the kind of machine that pinned them, and elsewhere within the noise between seeds."""
    (digest, sums), pin = pinned["served"](case), PINS["cases"][case]
    assert (abs(sums - pin["sums"]) <= 2 * np.array(pin["noise"]) + 1e-3 * sums + 1e-5).all(), sums
    assert digest == pin["digest"] or pinned["machine"]() != PINS["machine"]
