"""What every kind of training gives to `train`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

CURVE = "curve.csv"
Work = Callable[[Path, dict[str, Any]], None]
"""Trains into a folder, given the description to store with the weights, and writes CURVE there."""
