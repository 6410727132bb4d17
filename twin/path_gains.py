"""The paths from nearby masts to each place, which no setting changes, and what is heard over them."""

import math
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from celltwin.common.arrays import Array
from celltwin.twin.kernels.strongest import pick_strongest
from celltwin.twin.layout import Layout
from celltwin.twin.propagation import Terrain, antenna_gain_db, band_loss_db
from celltwin.twin.scenario import Scenario
from celltwin.twin.threads import in_threads

_NEAR_SITES = 37
_CHUNK_PLACES = 2048
MOST_KEPT_BYTES = 450_000_000
"""Of paths, over all maps. Those of 331 sites fit. Any that do not are traced again when they are needed."""


class Beams(NamedTuple):
    """What settings lay on top of the paths, by cell."""

    level_mw: Array
    """The power on one resource element."""
    tilt_deg: Array

    def differ_from(self, other: "Beams") -> Array:
        return (self.level_mw != other.level_mw) | (self.tilt_deg != other.tilt_deg)


class _Paths(NamedTuple):
    """From each batch's `near` sites [batch, site]. The others are [batch, site, cell or 1, place]."""

    near: Array
    bearing_deg: Array
    depression_deg: Array
    loss_db: Array
    """With one more axis in front: an entry for each carrier, or one for all."""

    def of(self, batches: Array) -> "_Paths":
        near, bearing_deg, depression_deg, loss_db = self
        return _Paths(near[batches], bearing_deg[batches], depression_deg[batches], loss_db[:, batches])

    @property
    def size_bytes(self) -> int:
        return sum(part.nbytes for part in self)


class _KeptPaths:
    """Those last used. Threads share it."""

    def __init__(self) -> None:
        self._paths: OrderedDict[Hashable, _Paths] = OrderedDict()
        self._lock, self.size_bytes = threading.Lock(), 0

    def get(self, key: Hashable) -> _Paths | None:
        with self._lock:
            if key in self._paths:
                self._paths.move_to_end(key)
            return self._paths.get(key)

    def put(self, key: Hashable, paths: _Paths) -> None:
        with self._lock:
            if self._paths.setdefault(key, paths) is paths:
                self.size_bytes += paths.size_bytes
            while self._paths and self.size_bytes > MOST_KEPT_BYTES:
                self.size_bytes -= self._paths.popitem(last=False)[1].size_bytes


_KEPT = _KeptPaths()


def paths_key(scenario: Scenario, layout: Layout) -> Hashable:
    """All that `PathGains` reads of them."""
    by_cell = layout.site, layout.carrier, layout.azimuth_deg, layout.height_m, layout.split
    return (
        *(values.tobytes() for values in (*by_cell, layout.site_m, layout.images_m, layout.usual_walls_db)),
        tuple(layout.site_names),
        tuple(band.frequency_mhz for band in layout.bands),
        scenario.antenna.model_dump_json(),
        scenario.propagation.model_dump_json(),
        scenario.network.terrain_seed,
    )


class PathGains:
    """To places [batch, place]. A batch's places must lie close together.

    `keep` spends memory to make later calls of `fill` quick.
    """

    def __init__(self, scenario: Scenario, layout: Layout, place_m: Array, *, keep: bool = False) -> None:
        self._place_m, self._keep = place_m, keep
        self._step = max(_CHUNK_PLACES // place_m.shape[1], 1)
        terrain = Terrain(scenario.propagation, scenario.network.terrain_seed, layout.site_names)
        # Carriers whose masts match share their angles and their terrain.
        traits = np.array([layout.site, layout.azimuth_deg, layout.height_m, layout.split])
        alike: dict[bytes, list[int]] = {}
        for n in range(len(layout.bands)):
            alike.setdefault(traits[:, layout.carrier == n].tobytes(), []).append(n)
        self._masts = [_Masts(scenario, layout, terrain, carriers) for carriers in alike.values()]
        self._reached: dict[tuple[_Masts, int], Array] = {}
        """The sites that are near to any batch of a chunk."""

    def fill(self, receptions: Array, beams: Beams, changed: Array | None = None) -> None:
        """Fills receptions[place, carrier]: all, or those that the cells marked in `changed` reach."""
        receptions = receptions.reshape(*self._place_m.shape, receptions.shape[-1])
        level_mw, tilt_deg = (np.r_[values, 0].astype(np.float32) for values in beams)
        changed = np.r_[np.ones(len(beams.level_mw), bool) if changed is None else changed, False]
        stale = {masts: changed[masts.cells].any(axis=2) for masts in self._masts}  # [carrier, site]

        def fill_chunk(chunk: tuple[_Masts, int]) -> None:
            masts, start = chunk
            paths = self._paths(masts, start)
            touched = stale[masts][:, paths.near].any(axis=2)
            if not (batches := touched.any(axis=0)).all():
                paths = paths.of(batches)
            antenna_db: dict[bytes, Array] = {}
            gains: dict[tuple[bytes, int], Array] = {}
            for n in np.flatnonzero(touched.any(axis=1)).tolist():
                cells = masts.cells[n][paths.near]
                if (tilts := tilt_deg[cells].tobytes()) not in antenna_db:
                    antenna_db[tilts] = masts.antenna_db(paths, tilt_deg[cells])
                band = n if len(paths.loss_db) > 1 else 0
                if (gain := gains.get((tilts, band))) is None:
                    gain = gains[tilts, band] = _linear(antenna_db[tilts] - paths.loss_db[band])
                where = receptions, start + np.flatnonzero(batches), masts.carriers[n]
                pick_strongest(gain, cells.reshape(len(cells), -1), masts.scales[n], level_mw, *where)

        chunks = [
            (masts, start)
            for masts in self._masts
            for start in range(0, len(self._place_m), self._step)
            if stale[masts][:, self._reached.get((masts, start), slice(None))].any()
        ]
        in_threads(fill_chunk, chunks)

    def _paths(self, masts: "_Masts", start: int) -> _Paths:
        if (paths := _KEPT.get((masts.token, start))) is None:
            paths = masts.trace(self._place_m[start : start + self._step])
            if self._keep:
                _KEPT.put((masts.token, start), paths)
                self._reached[masts, start] = np.unique(paths.near)
        return paths


def _linear(gain_db: Array) -> Array:
    """From [batch, site, k, place] to [batch, site and k, place]."""
    gain = np.exp(gain_db.astype(np.float32, copy=False) * np.float32(math.log(10) / 10))
    return np.ascontiguousarray(gain).reshape(len(gain), -1, gain.shape[-1])


class _Masts:
    """Those of some carriers that have the same sites, azimuths and heights."""

    def __init__(self, scenario: Scenario, layout: Layout, terrain: Terrain, carriers: list[int]) -> None:
        self._layout, self._terrain, self._antenna = layout, terrain, scenario.antenna
        mhz = [layout.bands[carrier].frequency_mhz for carrier in carriers]
        self.carriers, self._frequencies_mhz = carriers, mhz
        self.token = object()
        """Stands for these in a cache, without keeping their layout alive."""
        self.scales = [10 ** (-band_loss_db(scenario.propagation, own) / 10) for own in mhz]
        cells = np.array([np.flatnonzero(layout.carrier == carrier) for carrier in carriers])
        self._sites, site, counts = np.unique(layout.site[cells[0]], return_inverse=True, return_counts=True)
        order, no_cell = np.argsort(site, kind="stable"), len(layout.plans)
        within = np.arange(len(site)) - np.repeat(counts.cumsum() - counts, counts)
        self.cells = np.full((len(carriers), len(self._sites), counts.max()), no_cell)
        """[carrier, site, k], padded with a silent one."""
        self.cells[:, site[order], within] = cells[:, order]
        self._azimuth_deg = np.r_[layout.azimuth_deg, 0].astype(np.float32)[self.cells[0]]
        self._narrowing = np.r_[1 + layout.split, 1].astype(np.float32)[self.cells[0]]
        self._height_m = np.r_[layout.height_m, 10].astype(np.float32)[self.cells[0]]
        if (self._height_m == self._height_m[:, :1])[self.cells[0] < no_cell].all():
            self._height_m = self._height_m[:, :1]

    def trace(self, place_m: Array) -> _Paths:
        layout, walls_db = self._layout, self._walls_db(place_m)
        copies_m = layout.site_m[self._sites, None] + layout.images_m
        middle_m = abs(place_m.mean(axis=1)[:, None, None] - copies_m)
        near = np.argsort(middle_m.min(axis=2), axis=1, kind="stable")[:, :_NEAR_SITES].copy()
        # Within a batch, only a site's two or three nearest images can be the nearest to any place.
        images = np.argsort(np.take_along_axis(middle_m, near[..., None], 1), axis=2)
        images = images[..., : 1 if len(self._sites) > 2 * _NEAR_SITES else 3]

        # From here on the axes are [batch, site, cell, place]. NumPy is quick only if the last is long.
        place_m, copies_m = place_m[:, None, None], np.take_along_axis(copies_m[near], images, 2)
        offset_m = (place_m - copies_m[..., 0, None, None]).astype(np.complex64)
        for image in range(1, images.shape[2]):
            other_m = (place_m - copies_m[..., image, None, None]).astype(np.complex64)
            offset_m = np.where(abs(other_m) < abs(offset_m), other_m, offset_m)
        distance_m, mast_m = abs(offset_m), self._height_m[near][..., None]
        loss_db, ue_m = self._terrain.loss_db(
            place_m, self._sites[near][..., None, None], distance_m, mast_m, self._frequencies_mhz, walls_db
        )
        bearing_deg = np.degrees(np.arctan2(offset_m.real, offset_m.imag))
        return _Paths(near, bearing_deg, np.degrees(np.arctan2(mast_m - ue_m, distance_m)), loss_db)

    def antenna_db(self, paths: _Paths, tilt_deg: Array) -> Array:
        """[batch, site, k, place], for tilts [batch, site, k]."""
        off_axis_deg = paths.bearing_deg - self._azimuth_deg[paths.near][..., None]
        angles_deg = off_axis_deg, paths.depression_deg, tilt_deg[..., None]
        return antenna_gain_db(self._antenna, *angles_deg, self._narrowing[paths.near][..., None])

    def _walls_db(self, place_m: Array) -> Array:
        """Those of each place's nearest site, on whichever carrier."""
        walls_db = self._layout.usual_walls_db.astype(np.float32)
        if np.ptp(walls_db) == 0:
            return walls_db[:1]
        site_m = self._layout.site_m
        near = np.argsort(abs(place_m.mean(axis=1)[:, None] - site_m), axis=1)[:, :_NEAR_SITES]
        nearest = abs(place_m[..., None] - site_m[near][:, None]).argmin(axis=2)
        return walls_db[np.take_along_axis(near, nearest, 1)][:, None, None]
