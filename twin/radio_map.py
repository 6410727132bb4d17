"""What can be heard at each place: the strongest cells of each carrier, and the sum of the rest."""

import math
from dataclasses import dataclass

import numpy as np

from celltwin.data.errors import InputError
from celltwin.twin.blueprint import Blueprint
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.kernels.state import HEARD, SILENT_DB, TILE
from celltwin.twin.propagation import Array, Terrain, antenna_gain_db, band_loss_db

MOST_SPOTS = 24_000_000
"""Pixels times carriers. This many take 2 GB."""
_NEAR_SITES = 37
_CHUNK_PLACES = 2048


def element_dbm(blueprint: Blueprint) -> Array:
    """Each cell's power on one resource element, at the start."""
    prbs = np.array([band.prbs for band in blueprint.layout.bands])[blueprint.layout.carrier]
    return blueprint.values["tx_power_dbm"] - 10 * np.log10(12 * prbs)


def hear(blueprint: Blueprint, place_m: Array) -> Array:
    """Spots [batch, place, carrier] for places [batch, place]. A batch's places must lie close together."""
    scenario, layout = blueprint.scenario, blueprint.layout
    terrain = Terrain(scenario.propagation, scenario.network.terrain_seed, layout.site_names)
    spots = new_table("spot", place_m.size * len(layout.bands)).reshape(*place_m.shape, len(layout.bands))
    level_dbm = element_dbm(blueprint)
    # Carriers whose antennas and powers match differ by a constant, so they are worked out once.
    alike: dict[bytes, list[int]] = {}
    for carrier, band in enumerate(layout.bands):
        own = layout.carrier == carrier
        traits = [layout.site, layout.azimuth_deg, layout.height_m, blueprint.values["tilt_deg"]]
        traits += [(level_dbm - level_dbm[own][0]).round(6)]
        key = np.array(traits)[:, own].tobytes()
        key += b"" if scenario.propagation.model == "macro" else str(band.frequency_mhz).encode()
        alike.setdefault(key, []).append(carrier)

    for carriers in alike.values():
        masts = _Masts(blueprint, terrain, carriers[0])
        step = max(_CHUNK_PLACES // place_m.shape[1], 1)
        for start in range(0, len(place_m), step):
            rank, gain_db, rest = masts.strongest(place_m[start : start + step])
            for carrier in carriers:
                cells = np.flatnonzero(layout.carrier == carrier)
                loss_db = band_loss_db(scenario.propagation, layout.bands[carrier].frequency_mhz)
                part = spots[start : start + step, :, carrier]
                part["cell"] = np.r_[cells, len(level_dbm)][rank]
                part["gain_db"] = own_db = np.maximum(gain_db - np.float32(loss_db), SILENT_DB)
                part["gain"] = _linear(own_db)
                part["rest_mw"] = rest * 10 ** ((level_dbm[cells[0]] - loss_db) / 10)
    return spots


def _linear(level_db: Array) -> Array:
    return np.exp(level_db * np.float32(math.log(10) / 10))


class _Masts:
    """The cells of one carrier, as [site, k], padded with a silent one."""

    def __init__(self, blueprint: Blueprint, terrain: Terrain, carrier: int) -> None:
        layout, self._antenna = blueprint.layout, blueprint.scenario.antenna
        self._layout, self._terrain, self._band = layout, terrain, layout.bands[carrier]
        cells = np.flatnonzero(layout.carrier == carrier)
        self._sites, site, counts = np.unique(layout.site[cells], return_inverse=True, return_counts=True)
        order = np.argsort(site, kind="stable")
        self._rank = np.full((len(self._sites), counts.max()), len(cells))
        self._rank[site[order], np.arange(len(cells)) - np.repeat(counts.cumsum() - counts, counts)] = order

        def padded(values: Array, pad: float = 0.0) -> Array:
            return np.r_[values[cells], pad].astype(np.float32)[self._rank]

        level_dbm = element_dbm(blueprint)
        self._azimuth_deg, self._tilt_deg = padded(layout.azimuth_deg), padded(blueprint.values["tilt_deg"])
        self._height_m = padded(layout.height_m, 10.0)
        if (self._height_m == self._height_m[:, :1])[self._rank < len(cells)].all():
            self._height_m = self._height_m[:, :1]
        self._power_db = padded(level_dbm - level_dbm[cells[0]])
        self._silent = len(cells)

    def strongest(self, place_m: Array) -> tuple[Array, Array, Array]:
        """The best cells' ranks in the carrier, their gains, and the others' power over the first cell's."""
        layout = self._layout
        copies_m = layout.site_m[self._sites, None] + layout.images_m
        middle_m = abs(place_m.mean(axis=1)[:, None, None] - copies_m)
        near = np.argsort(middle_m.min(axis=2), axis=1, kind="stable")[:, :_NEAR_SITES]
        # Within a batch, only a site's two or three nearest images can be the nearest to any place.
        images = np.argsort(np.take_along_axis(middle_m, near[..., None], 1), axis=2)
        images = images[..., : 1 if len(self._sites) > 2 * _NEAR_SITES else 3]
        place_m, copies_m = place_m[..., None], np.take_along_axis(copies_m[near], images, 2)[:, None]
        offset_m = (place_m - copies_m[..., 0]).astype(np.complex64)
        for image in range(1, images.shape[2]):
            other_m = (place_m - copies_m[..., image]).astype(np.complex64)
            offset_m = np.where(abs(other_m) < abs(offset_m), other_m, offset_m)

        # From here on the axes are [batch, place, site, cell].
        near, offset_m = near[:, None], offset_m[..., None]
        distance_m, mast_m = abs(offset_m), self._height_m[near]
        loss_db, ue_m = self._terrain.loss_db(
            place_m[..., None], self._sites[near][..., None], distance_m, mast_m, self._band.frequency_mhz
        )
        off_axis_deg = np.degrees(np.arctan2(offset_m.real, offset_m.imag)) - self._azimuth_deg[near]
        depression_deg = np.degrees(np.arctan2(mast_m - ue_m, distance_m))
        gain_db = antenna_gain_db(self._antenna, off_axis_deg, depression_deg, self._tilt_deg[near]) - loss_db
        gain_db = np.where(
            self._rank[near] == self._silent, np.float32(SILENT_DB), gain_db.astype(np.float32)
        )

        def listed(values: Array, pad: float) -> Array:
            values = values.reshape(*values.shape[:2], -1)
            missing = HEARD - values.shape[2]
            return (
                np.pad(values, [(0, 0), (0, 0), (0, missing)], constant_values=pad) if missing > 0 else values
            )

        gain_db = listed(gain_db, SILENT_DB)
        level_db = gain_db + listed(self._power_db[near], 0)
        best = np.argsort(-level_db, axis=2)[..., :HEARD]
        np.put_along_axis(level_db, best, SILENT_DB, 2)
        rank = np.take_along_axis(listed(self._rank[near], self._silent), best, 2)
        return rank, np.take_along_axis(gain_db, best, 2), _linear(level_db).sum(axis=2)


@dataclass(frozen=True)
class RadioMap:
    """Tiles of pixels wherever UEs can go, followed by the exact places of listed UEs."""

    corner_m: complex
    pixel_m: float
    tile: Array
    """[row, column]: each tile's number."""
    place_m: Array
    spots: Array
    """[place, carrier]"""
    pixels: int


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
    rows, columns = np.nonzero(tile >= 0)
    within_m = (np.arange(TILE) + 1j * np.arange(TILE)[:, None] + 0.5 + 0.5j).ravel() * pixel_m
    pixels_m = (corner_m + (columns + 1j * rows) * tile_m)[:, None] + within_m
    carriers = len(blueprint.layout.bands)
    spots = hear(blueprint, pixels_m).reshape(-1, carriers)
    if len(listed_m):
        exact = hear(blueprint, listed_m[:, None]).reshape(-1, carriers)
        spots = np.concatenate([spots, exact], dtype=spots.dtype)
    return RadioMap(corner_m, pixel_m, tile, np.r_[pixels_m.ravel(), listed_m], spots, pixels_m.size)


def _check_size(spots: float, pixel_m: float) -> None:
    if spots > MOST_SPOTS:
        raise InputError(
            f"network.map_resolution_m: at {pixel_m:g} m the radio map is over the limit of {MOST_SPOTS:,} "
            "pixels times carriers. Set it to "
            f"{math.ceil(1.2 * pixel_m * math.sqrt(spots / MOST_SPOTS))} or more."
        )
