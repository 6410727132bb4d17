"""Antenna gain, and the terrain between masts and places. Places are complex numbers, in metres."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np

from celltwin.common.arrays import Array
from celltwin.twin.path_loss import (
    LIGHT_MPS,
    NEAREST_M,
    UE_HEIGHT_M,
    high_rise,
    in_sight_probability,
    outdoor_loss_db,
    rural_break_m,
    wall_loss_db,
)
from celltwin.twin.scenario import Antenna, Propagation

_MACRO_NEAREST_M = 35.0
_SIDE, _CELLS_PER_DISTANCE = 1024, 5
# Each draw reads the field from an origin of its own. Some are a place's, and some are for each site.
_SHADOW, _INDOOR, _FLOORS, _FLOOR, _HIGH_LOSS, _DEPTH, _WALL, _CAR, _CAR_BODY = _PLACE_DRAWS = range(9)
_SITE_SHADOW, _SITE_DEPTH, _SIGHT, _AROUND = _SITE_DRAWS = range(4)
_ROOM_M, _SIGHT_M = 10, 50
"""The correlation distances of what changes within a building, and of the line of sight."""


class _Shadow(NamedTuple):
    spread_db: float
    distance_m: float


class _Environment(NamedTuple):
    """TR 38.901, tables 7.4.1-1, 7.4.3-2 and 7.5-6."""

    clear: _Shadow
    blocked: _Shadow
    indoors: _Shadow
    deepest_m: float = 25
    building_m: float = 50
    """The correlation distance of being indoors, and of the kind of building."""


_URBAN_MACRO = _Environment(_Shadow(4, 37), _Shadow(6, 50), _Shadow(7, 7))
_ENVIRONMENTS = {
    "uma": _URBAN_MACRO._replace(building_m=10),
    "38901_uma": _URBAN_MACRO,
    "38901_umi": _Environment(_Shadow(4, 10), _Shadow(7.82, 13), _Shadow(7, 7)),
    "38901_rma": _Environment(_Shadow(4, 37), _Shadow(8, 120), _Shadow(8, 120), deepest_m=10),
}
_RURAL_FAR_SPREAD_DB = 6


def antenna_gain_db(
    antenna: Antenna,
    off_axis_deg: Array,
    depression_deg: Array,
    tilt_deg: Array,
    narrowing: Array | float = 1.0,
) -> Array:
    """TR 36.814, table A.2.1.1-2, and for a column TR 36.873, table 7.1-1.

    A beam that is `narrowing` times as narrow has that many times the gain.
    """
    if antenna.model == "isotropic":
        return np.zeros_like(off_axis_deg) + antenna.gain_dbi
    off_axis_deg = off_axis_deg - 360 * np.rint(off_axis_deg / 360)
    loss_db = 12 * (off_axis_deg / (antenna.beamwidth_deg / narrowing)) ** 2
    if antenna.model != "2d":
        below_deg = depression_deg if antenna.model == "column" else depression_deg - tilt_deg
        vertical_db = 12 * (below_deg / antenna.vertical_beamwidth_deg) ** 2
        loss_db += np.minimum(vertical_db, antenna.max_vertical_attenuation_db)
    gain_db = antenna.gain_dbi + 10 * np.log10(narrowing) - np.minimum(loss_db, antenna.max_attenuation_db)
    if antenna.model == "column":
        off_beam = np.sin(np.radians(depression_deg)) - np.sin(np.radians(tilt_deg))
        half = off_beam * antenna.spacing_wavelengths
        if antenna.spacing_wavelengths > 0.5:
            half -= np.rint(half)  # The pattern repeats, and at a grating lobe the ratio would be 0 / 0.
        array = antenna.elements * (np.sinc(antenna.elements * half) / np.sinc(half)) ** 2
        gain_db += 10 * np.log10(array + 1e-9)
    return gain_db


def band_loss_db(model: Propagation, frequency_mhz: float) -> float:
    """What a carrier loses beyond one at 2 GHz, wherever the UE is."""
    return {"macro": 21, "free_space": 20}.get(model.model, 0) * float(np.log10(frequency_mhz / 2000))


@lru_cache(2)
def _normal_field(seed: int) -> Array:
    """Unit Gaussian noise on a torus, with exponential correlation."""
    axis = np.minimum(np.arange(_SIDE), _SIDE - np.arange(_SIDE))
    spectrum = np.fft.rfft2(np.exp(-np.hypot(axis[:, None], axis) / _CELLS_PER_DISTANCE)).real.clip(0)
    white = np.random.default_rng(seed).standard_normal((_SIDE, _SIDE))
    field = np.fft.irfft2(np.fft.rfft2(white) * np.sqrt(spectrum))
    return ((field - field.mean()) / field.std()).astype(np.float32).ravel()


class Terrain:
    """What lies between the masts and each place. Every site reads the same field from its own origin."""

    def __init__(self, model: Propagation, seed: int, site_names: list[str]) -> None:
        self._model, self._seed = model, seed
        keys = [crc32(name.encode()) for name in site_names]
        self._origins = np.array(
            [np.random.default_rng([seed, key]).integers(_SIDE, size=(len(_SITE_DRAWS), 2)) for key in keys]
        )
        self._common = np.random.default_rng([seed, 2**32]).integers(_SIDE, size=(len(_PLACE_DRAWS), 2))

    def _normal(self, place_m: Array, distance_m: float, origin: Array) -> Array:
        scaled = place_m * (_CELLS_PER_DISTANCE / distance_m)
        row = np.floor(scaled.imag).astype(np.int32) + origin[..., 0].astype(np.int32)
        column = np.floor(scaled.real).astype(np.int32) + origin[..., 1].astype(np.int32)
        return _normal_field(self._seed)[(row & _SIDE - 1) * _SIDE + (column & _SIDE - 1)]

    def _uniform(self, place_m: Array, distance_m: float, origin: Array) -> Array:
        from scipy.special import ndtr

        return ndtr(self._normal(place_m, distance_m, origin)).clip(1e-6, 1 - 1e-6)

    def shadowing_db(self, place_m: Array, site: Array) -> Array:
        model = self._model
        if not model.shadowing_db:
            return np.zeros(np.broadcast(place_m, site).shape, np.float32)
        common = self._normal(place_m, model.shadowing_distance_m, self._common[_SHADOW])
        own = self._normal(place_m, model.shadowing_distance_m, self._origins[site, _SITE_SHADOW])
        shared = model.site_correlation
        return model.shadowing_db * (shared**0.5 * common + (1 - shared) ** 0.5 * own)

    def loss_db(
        self,
        place_m: Array,
        site: Array,
        distance_m: Array,
        mast_m: Array,
        frequencies_mhz: Sequence[float],
        usual_walls_db: Array,
    ) -> tuple[Array, Array | float]:
        """The loss [frequency, ...], less `band_loss_db`, and the height of a UE at that place.

        The first axis has one entry if the loss is the same at every frequency.
        """
        model = self._model
        if model.has_buildings:
            return self._among_buildings(place_m, site, distance_m, mast_m, frequencies_mhz)
        if model.model == "macro":
            path_db = 128.1 + 37.6 * np.log10(np.maximum(distance_m[None], _MACRO_NEAREST_M) / 1000)
        else:
            direct_m = np.maximum(np.hypot(distance_m, mast_m - UE_HEIGHT_M), 1e-3)
            path_db = 20 * np.log10(4 * np.pi * direct_m * 2e9 / LIGHT_MPS)
            path_db = np.array([np.maximum(path_db, -band_loss_db(model, mhz)) for mhz in frequencies_mhz])
        walls_db = usual_walls_db if model.penetration_db is None else model.penetration_db
        return path_db + walls_db + self.shadowing_db(place_m, site), UE_HEIGHT_M

    def _among_buildings(
        self, place_m: Array, site: Array, distance_m: Array, mast_m: Array, frequencies_mhz: Sequence[float]
    ) -> tuple[Array, Array]:
        """TR 38.901, 7.4, and TR 36.873, 7.2. No draw depends on the frequency."""
        name, environment = self._model.model, _ENVIRONMENTS[self._model.model]
        # Single precision is twice as quick, but would move the last bits of stored runs of "uma".
        real = np.float64 if name == "uma" else np.float32
        mhz = np.array(frequencies_mhz, real).reshape(-1, *[1] * distance_m.ndim)
        distance_m = np.maximum(distance_m, NEAREST_M)
        indoor = self._is(place_m, _INDOOR, self._model.indoor_share)
        ue_m = self._ue_height_m(place_m, indoor).astype(real)
        walls_db, inside_m = self._building(place_m, site, mhz)
        inside_m = inside_m * indoor
        in_sight = in_sight_probability(name, distance_m - inside_m, ue_m)
        clear = self._uniform(place_m, _SIGHT_M, self._origins[site, _SIGHT]) < in_sight
        around_m = self._around_m(place_m, site, distance_m, ue_m) if name.endswith("uma") else 1.0
        path_db = outdoor_loss_db(name, clear, distance_m, mast_m, ue_m, mhz, around_m=around_m)

        clear_db, blocked_db, indoors_db = (
            shadow.spread_db * self._normal(place_m, shadow.distance_m, self._origins[site, _SITE_SHADOW])
            for shadow in (environment.clear, environment.blocked, environment.indoors)
        )
        if name == "38901_rma":
            far_db = clear_db * (_RURAL_FAR_SPREAD_DB / environment.clear.spread_db)
            clear_db = np.where(distance_m < rural_break_m(mast_m, ue_m, mhz), clear_db, far_db)
        outdoors_db = np.where(clear, clear_db, blocked_db) + self._car_db(place_m)
        return path_db + np.where(indoor, walls_db + inside_m / 2 + indoors_db, outdoors_db), ue_m

    def _is(self, place_m: Array, draw: int, share: float) -> Array:
        """Marks that share of the places, in patches the size of a building."""
        return self._uniform(place_m, _ENVIRONMENTS[self._model.model].building_m, self._common[draw]) < share

    def _ue_height_m(self, place_m: Array, indoor: Array) -> Array:
        """On any floor of a building of 4 to 8 (TR 36.873, table 6-1). The country has no upper floors."""
        if self._model.model == "38901_rma" or not self._model.upper_floors:
            return np.full(place_m.shape, UE_HEIGHT_M)
        building_m = _ENVIRONMENTS[self._model.model].building_m
        floors = 4 + np.floor(5 * self._uniform(place_m, building_m, self._common[_FLOORS]))
        floor = np.floor(floors * self._uniform(place_m, _ROOM_M, self._common[_FLOOR]))
        return UE_HEIGHT_M + 3 * indoor * floor

    def _building(self, place_m: Array, site: Array, mhz: Array) -> tuple[Array | float, Array]:
        """The loss in the outer wall and the distance behind it, for indoor places (TR 38.901, 7.4.3.1)."""
        model, deepest_m = self._model, _ENVIRONMENTS[self._model.model].deepest_m
        if (flat_db := 20.0 if model.model == "uma" else model.penetration_db) is not None:
            # Table 7.4.3-3, which is TR 36.873's: the wall has no spread, and each site has its own depth.
            draw = self._uniform(place_m, 7, self._origins[site, _SITE_DEPTH])
            return flat_db, deepest_m * draw.astype(mhz.dtype)
        high_loss = self._is(place_m, _HIGH_LOSS, 0 if model.model == "38901_rma" else model.high_loss_share)
        spread_db = np.where(high_loss, np.float32(6.5), np.float32(4.4))
        own_db = spread_db * self._normal(place_m, _ROOM_M, self._common[_WALL])
        lesser_of_two = 1 - np.sqrt(self._uniform(place_m, _ROOM_M, self._common[_DEPTH]))
        return wall_loss_db(high_loss, mhz) + own_db, deepest_m * lesser_of_two

    def _car_db(self, place_m: Array) -> Array | float:
        """TR 38.901, 7.4.3.2."""
        if self._model.model == "uma" or not self._model.car_share:
            return 0.0
        body_db = 9 + 5 * self._normal(place_m, _ROOM_M, self._common[_CAR_BODY])
        return body_db * self._is(place_m, _CAR, self._model.car_share)

    def _around_m(self, place_m: Array, site: Array, distance_m: Array, ue_m: Array) -> Array:
        """UMa's height of the surroundings: 1 m, or now and then 12, 15, ... up to the UE's floor."""
        draw = self._uniform(place_m, 7, self._origins[site, _AROUND])
        low = 1 / (1 + high_rise(distance_m, ue_m))
        storey = np.floor((draw - low) / np.maximum(1 - low, 1e-9) * (ue_m - 10.5) / 3)
        return np.where(draw < low, 1, 12 + 3 * storey)
