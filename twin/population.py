"""The scenario's UE groups as tables: who there is, where each may go, and what each downloads."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from celltwin.common.arrays import Array
from celltwin.twin.capability import Capability
from celltwin.twin.kernels import state
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.resolved import ResolvedScenario
from celltwin.twin.scenario import UeGroup

STANDING_SPEED_MPS = 3 / 3.6
"""The channel of a UE that stands still fades as at 3 km/h, since all around it moves."""
_MAST_CLEARANCE_M = 35.0
_DISC_SIDES = 24
_GAP_PATTERN_MS = 480
_FINEST_PIXEL_M, _PIXELS_ACROSS_HOME = 10.0, 60
_QUICK_RECEPTIONS = 3e6  # Pixels times carriers that take seconds to work out.
_TRAFFIC = {"none": state.NO_TRAFFIC, "ftp": state.FTP, "full_buffer": state.FULL_BUFFER, "iot": state.IOT}


@dataclass(frozen=True)
class _Batch:
    """The UEs of one group in one home, or at one listed place."""

    group: int
    label: str
    numbers: range
    sector: int
    home: int = -1
    place_m: complex = 0j


class Population:
    def __init__(self, resolved: ResolvedScenario) -> None:
        self._resolved, self._layout = resolved, resolved.layout
        self.group_names, self.groups = list(resolved.scenario.ues), list(resolved.scenario.ues.values())
        self.pixel_m = resolved.scenario.network.map_resolution_m or self._fitting_pixel_m()
        self._homes: dict[tuple[Any, ...], int] = {}
        self._discs: list[tuple[complex, float]] = []
        self._corners: list[tuple[float, float]] = []
        self.group_table = new_table("group", len(self.groups))
        batches = []
        for index, group in enumerate(self.groups):
            self._describe(self.group_table[index], group, resolved.capabilities[self.group_names[index]])
            batches += self._place(index, self.group_names[index], group)
        self.home_table = np.array(list(self._homes), state.HOME)
        self.corner_table = np.array(self._corners, state.POINT)
        self.disc_m = np.array([centre_m for centre_m, _ in self._discs], complex)
        self.disc_radius_m = np.array([radius_m for _, radius_m in self._discs])

        def each(values: list[Any], dtype: Any) -> Array:
            return np.repeat(np.array(values, dtype), [len(batch.numbers) for batch in batches])

        self.names = [f"{batch.label}/{number + 1}" for batch in batches for number in batch.numbers]
        self.group = each([batch.group for batch in batches], int)
        self.sector = each([batch.sector for batch in batches], int)
        self.home = each([batch.home for batch in batches], int)
        self.place_m = each([batch.place_m for batch in batches], complex)
        self.key = each([_key(batch.label) for batch in batches], np.uint64)
        self._numbers = np.array([number for batch in batches for number in batch.numbers], np.uint64)
        self._offset = self.key / 2**63
        shares = np.array([group.aggregating_share for group in self.groups])
        able = self.even_draws(math.sqrt(2) - 1) < shares[self.group]
        self.secondaries = (
            able * np.array([one.secondaries for one in resolved.capabilities.values()], int)[self.group]
        )
        self.key += self._numbers
        self.traffic = np.array([_TRAFFIC[group.traffic] for group in self.groups], int)[self.group]

    def even_draws(self, step: float) -> Array:
        """From 0 to 1, for each UE. Irrational steps spread evenly, so even a few UEs meet their shares."""
        return ((self._offset + self._numbers * step) % 1).clip(0, 1 - 1e-6)

    def _fitting_pixel_m(self) -> float:
        side_m = abs(self._layout.sector_reach_m)
        area_m2 = 1.5 * math.sqrt(3) * (side_m**2).sum() * len(self._layout.bands)
        wanted_m = max(
            2 * float(np.median(side_m)) / _PIXELS_ACROSS_HOME, math.sqrt(area_m2 / _QUICK_RECEPTIONS)
        )
        return max(_FINEST_PIXEL_M, float(round(wanted_m)))

    def _home(self, centre_m: complex, radius_m: float, mast_m: complex | None = None) -> int:
        """A hexagon with a corner at the mast, or else a disc."""
        shape: tuple[Any, ...] = (0.0, _DISC_SIDES, 0.0, 0.0, 0.0)
        if mast_m is not None:
            clear_m = min(_MAST_CLEARANCE_M, radius_m / 2)
            shape = (float(np.angle(mast_m - centre_m)), 6, mast_m.real, mast_m.imag, clear_m)
        row = (centre_m.real, centre_m.imag, radius_m, *shape)
        if row not in self._homes:
            self._homes[row] = len(self._homes)
            self._discs.append((centre_m, radius_m))
        return self._homes[row]

    def _sector_home(self, sector: int) -> int:
        centre_m, reach_m = self._layout.sector_m[sector], self._layout.sector_reach_m[sector]
        return self._home(centre_m, abs(reach_m), centre_m - reach_m)

    def _place(self, index: int, name: str, group: UeGroup) -> list[_Batch]:
        layout, count = self._layout, group.count or 0

        def around(numbers: range, centre_m: complex, radius_m: float = 0) -> _Batch:
            sector = int(abs(layout.sector_m - centre_m).argmin())
            return _Batch(
                index, name, numbers, sector, self._home(centre_m, radius_m) if radius_m else -1, centre_m
            )

        sectors = layout.select_sectors(group.sectors, f"ues.{name}.sectors").tolist()
        if group.positions_m:
            return [around(range(n, n + 1), complex(*at)) for n, at in enumerate(group.positions_m)]
        if group.per_sector is not None:
            numbers = range(group.per_sector)
            return [
                _Batch(index, f"{name}/{layout.sector_names[s]}", numbers, s, self._sector_home(s))
                for s in sectors
            ]
        if group.route_m:
            corners_m = np.array([complex(*at) for at in group.route_m])
            reach_m = group.crowd_radius_m + 2 * self.pixel_m
            for here, there in zip(corners_m, np.roll(corners_m, -1), strict=True):
                along_m = np.linspace(here, there, 2 + int(abs(there - here) / (4 * self.pixel_m)))
                self._discs += [(centre_m, reach_m) for centre_m in along_m]
            return [around(range(count), corners_m[0], group.crowd_radius_m)]
        if group.hotspots:
            weights = np.cumsum([0, *(hotspot.weight for hotspot in group.hotspots)])
            ends = np.rint(count * weights / weights[-1]).astype(int)
            return [
                around(range(ends[n], ends[n + 1]), complex(hotspot.x_m, hotspot.y_m), hotspot.radius_m)
                for n, hotspot in enumerate(group.hotspots)
            ]
        home = -1
        if group.movement != "static":
            middle_m = layout.sector_m[sectors].mean()
            reach_m = abs(layout.sector_m[sectors] - middle_m) + abs(layout.sector_reach_m[sectors]) / 2
            home = self._home(middle_m, reach_m.max())
        return [
            _Batch(index, name, range(n, count, len(sectors)), s, self._sector_home(s) if home < 0 else home)
            for n, s in enumerate(sectors[:count])
        ]

    def _describe(self, row: Any, group: UeGroup, capability: Capability) -> None:
        bands, row["partners"] = capability.partners, -1
        row["bands"] = sum(1 << carrier for carrier in bands)
        row["measured"] = sum(1 << carrier for carrier in set(bands).union(*bands.values()))
        for primary, others in bands.items():
            row["partners"][primary, : len(others)] = others
        row["quality"] = 10 ** ((group.quality_offset_db + np.array(group.hourly_offset_db)) / 10)
        row["quality_by_hour"] = len(group.hourly_offset_db) > 1
        row["other_carriers_ms"] = _GAP_PATTERN_MS * (len(bands) - 1)
        row["movement"] = getattr(state, group.movement.upper())
        row["fading_speed_mps"] = STANDING_SPEED_MPS if group.movement == "static" else group.speed_mps
        row["speed_m_per_ms"] = group.speed_mps / 1000
        row["move_period_ms"] = state.SAMPLE_MS * math.ceil(
            1000 * self.pixel_m / group.speed_mps / state.SAMPLE_MS
        )
        row["first_corner"], row["corners"] = len(self._corners), len(group.route_m)
        self._corners += group.route_m
        row["files_per_session"], row["patience_ms"] = group.files_per_session, group.patience_ms
        row["file_sizes"], row["file_spread"] = getattr(state, group.file_sizes.upper()), group.file_spread
        row["file_bits"] = 8e6 * np.array(group.file_mb)
        row["video_share"], row["video_bits_per_ms"] = group.video_share, 1000 * group.video_mbps
        row["reading_times"] = getattr(state, group.reading_times.upper())
        row["reading_ms"] = 1000 * np.array(group.reading_s)


def _key(label: str) -> int:
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), "little") >> 1
