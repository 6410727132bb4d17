"""The network seen from above: best servers on a grid, and which cells are neighbours."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from celltwin.common.arrays import Array
from celltwin.twin.kernels.state import RECEPTION
from celltwin.twin.link import noise_dbm
from celltwin.twin.path_gains import Beams, PathGains
from celltwin.twin.radio_map import radiated_mw
from celltwin.twin.resolved import ResolvedScenario

if TYPE_CHECKING:
    import networkx as nx

_BORDER_DB = 3.0
_BLOCK = 2


@dataclass(frozen=True)
class Coverage:
    """Arrays of [..., carrier], for the strongest cell, with all others at full load."""

    place_m: Array
    cell: Array
    gain_db: Array
    rsrp_dbm: Array
    sinr_db: Array
    runner_up: Array
    lead_db: Array


def coverage_at(
    resolved: ResolvedScenario, place_m: Array, level_mw: Array | None = None, tilt_deg: Array | None = None
) -> Coverage:
    """At places [batch, place], each batch close together. For scattered ones, pass `places[:, None]`.

    `level_mw` is each cell's power on a resource element. It and the tilts are by default the scenario's.
    """
    layout = resolved.layout
    level_mw = radiated_mw(layout, resolved.values) if level_mw is None else level_mw
    tilt_deg = resolved.values["tilt_deg"] if tilt_deg is None else tilt_deg
    receptions = np.empty((*place_m.shape, len(layout.bands)), RECEPTION)
    PathGains(resolved.scenario, layout, place_m).fill(receptions, Beams(level_mw, tilt_deg))
    level_dbm = receptions["gain_db"] + 10 * np.log10(np.r_[level_mw, 0].clip(1e-30))[receptions["cell"]]
    others_mw = (10 ** (level_dbm[..., 1:] / 10)).sum(axis=-1) + receptions["rest_mw"]
    noise_mw = [10 ** (noise_dbm(resolved.scenario.link, band.air) / 10) for band in layout.bands]
    sinr_db = level_dbm[..., 0] - 10 * np.log10(others_mw + noise_mw)
    cell, lead_db = receptions["cell"].astype(int), level_dbm[..., 0] - level_dbm[..., 1]
    return Coverage(
        place_m,
        cell[..., 0],
        receptions["gain_db"][..., 0],
        level_dbm[..., 0],
        sinr_db,
        cell[..., 1],
        lead_db,
    )


def grid_over(middle_m: Array, reach_m: Array, side_pixels: int) -> Array:
    """Places [row, column] over the rectangle that holds these discs, so many along its longer side."""
    west_m, east_m = (middle_m.real - reach_m).min(), (middle_m.real + reach_m).max()
    south_m, north_m = (middle_m.imag - reach_m).min(), (middle_m.imag + reach_m).max()
    pixel_m = max(east_m - west_m, north_m - south_m) / side_pixels
    columns, rows = (
        int(np.ceil(span_m / pixel_m / _BLOCK)) * _BLOCK for span_m in (east_m - west_m, north_m - south_m)
    )
    steps = np.arange(columns) + 0.5 + 1j * (np.arange(rows)[:, None] + 0.5)
    return np.asarray(complex(west_m, south_m) + pixel_m * steps)


def coverage_grid(
    resolved: ResolvedScenario, level_mw: Array, side_pixels: int = 160, tilt_deg: Array | None = None
) -> Coverage:
    """On [row, column] over the whole network."""
    place_m = grid_over(resolved.layout.sector_m, abs(resolved.layout.sector_reach_m), side_pixels)
    return coverage_on(resolved, place_m, level_mw, tilt_deg)


def coverage_on(
    resolved: ResolvedScenario, grid_m: Array, level_mw: Array, tilt_deg: Array | None = None
) -> Coverage:
    """On the places of `grid_over`."""
    # A batch is a square of pixels, since its places must lie close together.
    squares = np.arange(grid_m.size).reshape(-1, _BLOCK, grid_m.shape[1] // _BLOCK, _BLOCK)
    pixels = squares.swapaxes(1, 2).reshape(-1, _BLOCK**2)
    found = coverage_at(resolved, grid_m.ravel()[pixels], level_mw, tilt_deg)
    where = np.divmod(np.argsort(pixels, axis=None).reshape(grid_m.shape), _BLOCK**2)
    return Coverage(*(values[where] for values in vars(found).values()))


def neighbour_graph(resolved: ResolvedScenario) -> "nx.Graph":
    """An edge's `kind` is `intra` (one carrier, a common border) or `inter` (one sector, two carriers)."""
    import networkx as nx

    layout, graph = resolved.layout, nx.Graph()
    for plan in layout.plans:
        graph.add_node(plan.name, sector=plan.sector, site=plan.site, carrier=plan.band.name)
    # A sunflower of points samples each sector evenly.
    turn = np.arange(256)
    disc = np.sqrt((turn + 0.5) / len(turn)) * np.exp(1j * turn * np.pi * (3 - np.sqrt(5)))
    all_on_mw = radiated_mw(layout, resolved.values | {"on": np.ones(1)})
    place_m = layout.sector_m[:, None] + abs(layout.sector_reach_m)[:, None] * disc
    found = coverage_at(resolved, place_m, all_on_mw)
    border = (found.lead_db < _BORDER_DB) & (found.runner_up < len(layout.plans))
    pairs, points = np.unique(
        np.sort([found.cell[border], found.runner_up[border]], axis=0), axis=1, return_counts=True
    )
    for (a, b), count in zip(pairs.T, points, strict=True):
        graph.add_edge(layout.cell_names[a], layout.cell_names[b], kind="intra", weight=count / len(turn))
    by_sector = itertools.groupby(
        sorted(layout.plans, key=lambda plan: plan.sector), lambda plan: plan.sector
    )
    for _, plans in by_sector:
        graph.add_edges_from(
            itertools.combinations([plan.name for plan in plans], 2), kind="inter", weight=1.0
        )
    return graph
