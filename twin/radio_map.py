"""What can be heard at each place: the strongest cells of each carrier, and the sum of the rest."""

import math
from collections.abc import Mapping

import numpy as np

from celltwin.data.errors import InputError
from celltwin.twin.blueprint import Blueprint
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.kernels.state import TILE
from celltwin.twin.layout import Layout
from celltwin.twin.path_gains import PathGains
from celltwin.twin.propagation import Array

MOST_SPOTS = 24_000_000
"""Pixels times carriers. This many take 2 GB."""


def radiated_mw(layout: Layout, settings: Mapping[str, Array] | Array) -> Array:
    """Each cell's power on one resource element, under these settings by cell."""
    return 10 ** (layout.element_dbm(settings["tx_power_dbm"]) / 10) * settings["on"]


class RadioMap:
    """Tiles of pixels wherever UEs can go, followed by the exact places of listed UEs."""

    def __init__(
        self, blueprint: Blueprint, corner_m: complex, pixel_m: float, tile: Array, listed_m: Array
    ) -> None:
        self.corner_m, self.pixel_m, self._layout = corner_m, pixel_m, blueprint.layout
        self.tile = tile
        """[row, column]: each tile's number."""
        rows, columns = np.nonzero(tile >= 0)
        within_m = (np.arange(TILE) + 1j * np.arange(TILE)[:, None] + 0.5 + 0.5j).ravel() * pixel_m
        pixels_m = (corner_m + (columns + 1j * rows) * TILE * pixel_m)[:, None] + within_m
        self.place_m, self.pixels = np.r_[pixels_m.ravel(), listed_m], pixels_m.size
        self._gains = PathGains(blueprint, pixels_m), PathGains(blueprint, listed_m[:, None])

    def new_spots(self, level_mw: Array) -> Array:
        """[place, carrier], with the cells at these powers."""
        carriers = len(self._layout.bands)
        spots = new_table("spot", len(self.place_m) * carriers).reshape(-1, carriers)
        self._hear(spots, level_mw, np.arange(carriers), keep=False)
        return spots

    def retune(self, spots: Array, before_mw: Array, level_mw: Array) -> None:
        """Makes spots that were for the powers `before_mw` into what `new_spots` would give."""
        self._hear(spots, level_mw, np.unique(self._layout.carrier[before_mw != level_mw]), keep=True)

    def _hear(self, spots: Array, level_mw: Array, carriers: Array, *, keep: bool) -> None:
        for gains, part in zip(self._gains, np.split(spots, [self.pixels]), strict=True):
            if len(part):
                gains.hear(part, level_mw, carriers, keep=keep)


def draw_map(
    blueprint: Blueprint, centre_m: Array, radius_m: Array, listed_m: Array, pixel_m: float
) -> RadioMap:
    """A map that covers these discs and listed places."""
    tile_m, radius_m = TILE * pixel_m, radius_m + pixel_m / 4
    corner_m, tile = 0j, np.zeros((0, 0), np.int32)
    if len(centre_m):
        # Tiles lie on one grid whatever the discs are, so that adding a group moves no pixel.
        low = np.floor(np.array([centre_m.imag - radius_m, centre_m.real - radius_m]).T / tile_m).astype(int)
        high = (
            np.floor(np.array([centre_m.imag + radius_m, centre_m.real + radius_m]).T / tile_m).astype(int)
            + 1
        )
        first = low.min(axis=0)
        _check_size(np.prod(high.max(axis=0) - first) / 4, pixel_m)
        corner_m, needed = complex(first[1], first[0]) * tile_m, np.zeros(high.max(axis=0) - first, bool)
        for (south, west), (north, east) in zip(low - first, high - first, strict=True):
            needed[south:north, west:east] = True
        _check_size(needed.sum() * TILE**2 * len(blueprint.layout.bands), pixel_m)
        tile = np.where(needed, needed.cumsum().reshape(needed.shape) - 1, -1).astype(np.int32)
    return RadioMap(blueprint, corner_m, pixel_m, tile, listed_m)


def _check_size(spots: float, pixel_m: float) -> None:
    if spots > MOST_SPOTS:
        raise InputError(
            f"network.map_resolution_m: at {pixel_m:g} m the radio map is over the limit of {MOST_SPOTS:,} "
            "pixels times carriers. Set it to "
            f"{math.ceil(1.2 * pixel_m * math.sqrt(spots / MOST_SPOTS))} or more."
        )
