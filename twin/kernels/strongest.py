"""Puts powers on path gains: which cells are heard at each place, and the sum of the others."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from celltwin.twin.kernels.compiler import entry
from celltwin.twin.kernels.state import HEARD, SILENT_DB


@entry
def pick_strongest(
    gain: NDArray[np.float32],
    cells: NDArray[np.int64],
    scale: float,
    level_mw: NDArray[np.float32],
    spots: NDArray[Any],
) -> None:
    """Fills spots[batch, place] from `scale` times gain[batch, place, k], the gains of cells[batch, k]."""
    no_cell = len(level_mw) - 1
    for batch in range(gain.shape[0]):
        for place in range(gain.shape[1]):
            # Until the end, `gain_db` holds each heard cell's power, to sort by.
            spot, rest_mw = spots[batch, place], 0.0
            for slot in range(HEARD):
                spot.cell[slot], spot.gain[slot], spot.gain_db[slot] = no_cell, 0, 0
            for k in range(gain.shape[2]):
                own = gain[batch, place, k] * np.float32(scale)
                power_mw, slot = own * level_mw[cells[batch, k]], HEARD - 1
                if power_mw <= spot.gain_db[slot]:
                    rest_mw += power_mw
                    continue
                rest_mw += spot.gain_db[slot]
                while slot and spot.gain_db[slot - 1] < power_mw:
                    spot.cell[slot], spot.gain[slot] = spot.cell[slot - 1], spot.gain[slot - 1]
                    spot.gain_db[slot] = spot.gain_db[slot - 1]
                    slot -= 1
                spot.cell[slot], spot.gain[slot], spot.gain_db[slot] = cells[batch, k], own, power_mw
            spot.rest_mw = rest_mw
            for slot in range(HEARD):
                spot.gain_db[slot] = (
                    np.float32(10) * math.log10(spot.gain[slot]) if spot.gain[slot] else SILENT_DB
                )
