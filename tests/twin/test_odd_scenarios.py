import os
import subprocess
import sys
from pathlib import Path


def test_odd_scenarios_stay_in_bounds_and_keep_the_books():
    script = Path(__file__).with_name("odd_scenarios.py")
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run(
        [sys.executable, script, "40"], env=checked, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout[-20:] + done.stderr
    assert done.stdout.split()[-1] == "39"
