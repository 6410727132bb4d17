"""The gain from every nearby cell to each place. Powers have no part in it."""

import math
from collections.abc import Iterator

import numpy as np

from celltwin.twin.blueprint import Blueprint
from celltwin.twin.kernels.strongest import pick_strongest
from celltwin.twin.propagation import Array, Terrain, antenna_gain_db, band_loss_db

_NEAR_SITES = 37
_CHUNK_PLACES = 2048


class PathGains:
    """To places [batch, place]. A batch's places must lie close together."""

    def __init__(self, blueprint: Blueprint, place_m: Array) -> None:
        self._blueprint, self._place_m = blueprint, place_m
        scenario, layout = blueprint.scenario, blueprint.layout
        self._terrain = Terrain(scenario.propagation, scenario.network.terrain_seed, layout.site_names)
        # Carriers whose antennas match differ by a constant, so they are worked out once.
        traits = np.array([layout.site, layout.azimuth_deg, layout.height_m, blueprint.values["tilt_deg"]])
        first: dict[tuple[bytes, float], int] = {}
        by_frequency = scenario.propagation.model != "macro"
        self._like = [
            first.setdefault((traits[:, layout.carrier == n].tobytes(), band.frequency_mhz * by_frequency), n)
            for n, band in enumerate(layout.bands)
        ]
        self._kept: dict[int, list[tuple[slice, Array, Array]]] = {}

    def hear(self, spots: Array, level_mw: Array, carriers: Array, *, keep: bool = False) -> None:
        """Fills these carriers of spots[place, carrier]. `keep` spends memory to make the next call quick."""
        layout, spots = self._blueprint.layout, spots.reshape(*self._place_m.shape, spots.shape[-1])
        level_mw = np.r_[level_mw, 0].astype(np.float32)
        for first in {self._like[carrier] for carrier in carriers}:
            if keep and first not in self._kept:
                self._kept[first] = list(self._chunks(first))
            for batches, rank, gain in self._kept.get(first) or self._chunks(first):
                for carrier in (carrier for carrier in carriers if self._like[carrier] == first):
                    cells = np.r_[np.flatnonzero(layout.carrier == carrier), len(layout.plans)][rank]
                    frequency_mhz = layout.bands[carrier].frequency_mhz
                    scale = 10 ** (-band_loss_db(self._blueprint.scenario.propagation, frequency_mhz) / 10)
                    part = np.empty(gain.shape[:2], spots.dtype)
                    pick_strongest(gain, cells, scale, level_mw, part)
                    spots[batches, :, carrier] = part

    def _chunks(self, carrier: int) -> Iterator[tuple[slice, Array, Array]]:
        masts = _Masts(self._blueprint, self._terrain, carrier)
        step = max(_CHUNK_PLACES // self._place_m.shape[1], 1)
        for start in range(0, len(self._place_m), step):
            yield slice(start, start + step), *masts.gains(self._place_m[start : start + step])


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

        self._azimuth_deg, self._tilt_deg = padded(layout.azimuth_deg), padded(blueprint.values["tilt_deg"])
        self._height_m = padded(layout.height_m, 10.0)
        if (self._height_m == self._height_m[:, :1])[self._rank < len(cells)].all():
            self._height_m = self._height_m[:, :1]

    def gains(self, place_m: Array) -> tuple[Array, Array]:
        """The near cells' ranks in the carrier [batch, k], and their gains [batch, place, k]."""
        layout, walls_db = self._layout, self._walls_db(place_m)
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
            place_m[..., None],
            self._sites[near][..., None],
            distance_m,
            mast_m,
            self._band.frequency_mhz,
            walls_db,
        )
        off_axis_deg = np.degrees(np.arctan2(offset_m.real, offset_m.imag)) - self._azimuth_deg[near]
        depression_deg = np.degrees(np.arctan2(mast_m - ue_m, distance_m))
        gain_db = antenna_gain_db(self._antenna, off_axis_deg, depression_deg, self._tilt_deg[near]) - loss_db
        gain = np.exp(gain_db.astype(np.float32) * np.float32(math.log(10) / 10))
        return self._rank[near].reshape(len(near), -1), np.ascontiguousarray(gain).reshape(
            *gain.shape[:2], -1
        )

    def _walls_db(self, place_m: Array) -> Array:
        """Those of each place's nearest site, on whichever carrier."""
        walls_db = self._layout.usual_walls_db.astype(np.float32)
        if np.ptp(walls_db) == 0:
            return walls_db[:1]
        site_m = self._layout.site_m
        near = np.argsort(abs(place_m.mean(axis=1)[:, None] - site_m), axis=1)[:, :_NEAR_SITES]
        nearest = abs(place_m[..., None] - site_m[near][:, None]).argmin(axis=2)
        return walls_db[np.take_along_axis(near, nearest, 1)][..., None, None]
