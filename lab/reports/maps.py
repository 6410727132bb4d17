"""Sites, cells, coverage and UEs, seen from above."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from celltwin.common.arrays import Array
from celltwin.lab.output.console import as_text
from celltwin.lab.reports.figures import Figure, figure
from celltwin.lab.reports.page import COLOURS
from celltwin.twin.coverage import grid_over
from celltwin.twin.engine import Twin
from celltwin.twin.kernels.state import COVERED, UNCOVERED, UNSEEN
from celltwin.twin.layout import Layout
from celltwin.twin.radio_map import beams_of
from celltwin.twin.survey import Heard, Radio, grid_around, strongest

Trace = dict[str, Any]
SIDE_PIXELS = 120
_MOST_SIDE_PIXELS, _MOST_UES, _MOST_LABELS, _MANY_SITES = 200, 3000, 40, 150
_STRONGEST = "Strongest carrier"
# A map runs from dark to bright, so whatever is drawn on it brings its own white ground.
_HALO = {"color": "white", "width": 4}
_LABEL = {"showarrow": False, "yshift": 20, "bgcolor": "rgba(255,255,255,0.85)", "font": {"size": 11}}
_AREAS = [*COLOURS, "#7b52ab", "#8c564b", "#a6d854", "#f4a6c0"]
_LOSS_AND_GAIN = [[0, "#b2182b"], [0.25, "#ef8a62"], [0.5, "#f7f7f7"], [0.75, "#67a9cf"], [1, "#2166ac"]]
_LOW_TO_HIGH = [[0, "#ffe9a8"], [0.5, "#fd8d3c"], [1, "#800026"]]


def coverage_maps(twin: Twin) -> list[Any]:
    """As the network stands now."""
    layout = twin.layout
    beams = beams_of(layout, cells := twin.memory["cell"][:-1])
    radio = Radio(twin.resolved, beams._replace(level_mw=beams.level_mw * (1 - cells["asleep"])))
    side = int(np.clip(8 * math.sqrt(len(layout.site_m)), SIDE_PIXELS, _MOST_SIDE_PIXELS))
    grid_m = grid_over(layout.sector_m, abs(layout.sector_reach_m), side)
    rsrp, sinr, servers = {}, {}, {}
    for name, heard in _layers(radio.survey(grid_m)).items():
        names, colours = _names(layout, heard), _colours([_sectors(layout, heard)])[0]
        served = np.where(heard.cell < 0, np.nan, 1)
        rsrp[name] = _heat(grid_m, heard.rsrp_dbm.clip(-150), names, "dBm", (-120, -70), "Viridis")
        sinr[name] = _heat(grid_m, heard.sinr_db * served, names, "dB", (-5, 25), "Viridis")
        servers[name] = _areas(grid_m, colours, names)
    masts = _Masts(layout, radio.beams.level_mw == 0, grid_m)
    return [
        [masts.over("RSRP at the end", rsrp), masts.over("SINR at full load, at the end", sinr)],
        [masts.over("Best server at the end", servers), masts.on("UEs at the end, by carrier", _ues(twin))],
    ]


def difference_maps(before: Radio, after: Radio, titles: tuple[str, str] = ("before", "after")) -> list[Any]:
    """Around the cells that radiate differently, and on their carriers. Without any, there are no maps."""
    if not (cells := after.changed_from(before)):
        return []
    radios, layouts = [before, after], [before.resolved.layout, after.resolved.layout]
    grid_m = grid_around(radios, cells, SIDE_PIXELS)
    changed = {
        own.plans[own.cell_index[c]].band.name for own in layouts for c in cells if c in own.cell_index
    }
    old, new = (_layers(radio.survey(grid_m)) for radio in radios)
    # A carrier that one of them lacks is heard nowhere there.
    nothing = Heard(np.full(grid_m.shape, -1), *np.full((2, *grid_m.shape), -np.inf))
    shown = [name for name in old | new if name in changed]
    # Where only some carriers changed, the strongest may show nothing.
    shown.insert(0 if len(shown) == len(old | new) - 1 else len(shown), _STRONGEST)
    rrc = before.resolved.scenario.rrc
    maps: list[dict[str, Trace]] = [{}, {}, {}, {}]
    for name in filter((old | new).get, shown):
        both = list(zip(layouts, (old.get(name, nothing), new.get(name, nothing)), strict=True))
        (was, now), (_, a), (_, b) = [_names(*one) for one in both], *both
        text = np.where(was == now, was, was + " → " + now)
        # Below these there is no service, however far below.
        rsrp_db = b.rsrp_dbm.clip(rrc.min_rsrp_dbm) - a.rsrp_dbm.clip(rrc.min_rsrp_dbm)
        sinr_db = b.sinr_db.clip(rrc.q_out_db) - a.sinr_db.clip(rrc.q_out_db)
        for own, change_db in zip(maps, (rsrp_db, sinr_db), strict=False):
            own[name] = _heat(grid_m, change_db, text, "dB", (-15, 15), _LOSS_AND_GAIN)
        for own, colours in zip(maps[2:], _colours([_sectors(*one) for one in both]), strict=True):
            own[name] = _areas(grid_m, colours + len(_AREAS) * (was == now), text)
    first, other = (_Masts(own.resolved.layout, own.beams.level_mw == 0, grid_m) for own in radios)
    return [
        [other.over("Change of RSRP", maps[0]), other.over("Change of SINR at full load", maps[1])],
        [first.over(f"Best server {titles[0]}", maps[2]), other.over(f"Best server {titles[1]}", maps[3])],
        "Places that keep their server are pale, and those without service are white.",
    ]


def cell_map(
    layout: Layout,
    values: pd.Series,
    title: str,
    unit: str = "",
    *,
    limits: tuple[float, float] | None = None,
    low_is_bad: bool = False,
    off: Collection[str] = (),
) -> Figure:
    """A mark for each cell or sector that `values` has by name, coloured by its number or its word.

    A missing value is grey. Numbers of both signs get two colours. `off` are cells to show as switched off.
    """
    # A sector's cells stand in a row along its boresight.
    rank = pd.Series(layout.sector).groupby(layout.sector).cumcount().to_numpy()
    along = 0.35 + 0.9 * (rank + 0.5) / np.bincount(layout.sector)[layout.sector]
    cell_m = layout.site_m[layout.site] + along * layout.sector_reach_m[layout.sector]
    sector_m = layout.sector_m - 0.3 * layout.sector_reach_m
    places = dict(zip([*layout.sector_names, *layout.cell_names], [*sector_m, *cell_m], strict=True))
    dot = {"size": 12 if len(values) < 300 else 6, "line": {"color": "#55606b", "width": 0.5}}

    def marks(own: pd.Series, name: str, **marker: Any) -> Trace:
        at_m = np.array([places[key] for key in own.index], complex)
        text = [f"{key}: {as_text(value)} {unit}".strip() for key, value in own.items()]
        trace = {"x": at_m.real, "y": at_m.imag, "text": text, "hoverinfo": "text", "mode": "markers"}
        return trace | {"name": name, "showlegend": bool(name), "marker": dot | marker}

    known, data = values.dropna(), [marks(values[values.isna()], "", color="#dfe3e8")]
    if not pd.api.types.is_numeric_dtype(known):
        for n, (word, own) in enumerate(known.groupby(known)):
            data.append(marks(own, str(word), color=_AREAS[n % len(_AREAS)]))
    elif len(known):
        low, high = limits or (known.min(), known.max())
        if signed := low < 0 < high:
            low, high = -max(-low, high), max(-low, high)
        # Where marks overlap, the one that matters is drawn last.
        known = known.sort_values(ascending=signed or not low_is_bad, key=abs if signed else None)
        scale = {
            "colorscale": _LOSS_AND_GAIN if signed else _LOW_TO_HIGH,
            "reversescale": low_is_bad != signed,
        }
        data.append(
            marks(known, "", color=known.astype(float), cmin=low, cmax=high, colorbar=_bar(unit), **scale)
        )
    shown_m = np.array([places[key] for key in (*values.index, *off)] or layout.site_m, complex)
    margin_m = float(np.median(layout.spacing_m)) / 2 * (1 + 1j)
    masts = _Masts(
        layout, np.isin(layout.cell_names, list(off)), np.r_[shown_m - margin_m, shown_m + margin_m]
    )
    return masts.on(title, data)


class _Masts:
    """Those within the rectangle that holds some places, to draw with a map."""

    def __init__(self, layout: Layout, off: Array, within_m: Array) -> None:
        self._layout, self._off = layout, off
        self._ranges = [[float(part.min()), float(part.max())] for part in (within_m.real, within_m.imag)]
        (west, east), (south, north), at_m = *self._ranges, layout.site_m
        self._shown = (west <= at_m.real) & (at_m.real <= east) & (south <= at_m.imag) & (at_m.imag <= north)

    def over(self, title: str, layers: Mapping[str, Trace]) -> Figure:
        """The reader chooses among the layers."""
        (traces, settings), names = self._drawn(), list(layers)
        data = [trace | {"visible": name == names[0]} for name, trace in layers.items()]
        if len(names) == 1:
            return figure(f"{title}, on {names[0]}", [*data, *traces], **settings)
        buttons = [
            {"label": name, "args": [{"visible": [one == name for one in names]}, range(len(names))]}
            for name in names
        ]
        menu = {"buttons": buttons, "x": 0, "xanchor": "left", "y": 1.01, "yanchor": "bottom"}
        drawn = figure(title, [*data, *traces], updatemenus=[menu], margin={"t": 76}, **settings)
        drawn["layout"]["title"] |= {"y": 0.965, "yanchor": "top"}
        return drawn

    def on(self, title: str, marks: Sequence[Trace]) -> Figure:
        traces, settings = self._drawn()
        for label in settings["annotations"]:
            del label["bgcolor"]  # It would hide marks.
        return figure(title, [*traces, *marks], showlegend=True, **settings)

    def _drawn(self) -> tuple[list[Trace], dict[str, Any]]:
        layout, sites = self._layout, np.flatnonzero(self._shown)
        site, many = layout.site[layout.first_cell], len(sites) > _MANY_SITES
        mast_m, reach_m = layout.site_m[site[self._shown[site]]], layout.sector_reach_m[self._shown[site]]
        arms_m = np.c_[mast_m, mast_m + 0.35 * reach_m, np.full(len(mast_m), complex(np.nan, np.nan))].ravel()
        arms = {"x": arms_m.real, "y": arms_m.imag, "mode": "lines", "hoverinfo": "skip"}
        off, cells = np.bincount(layout.site, self._off)[sites], np.bincount(layout.site)[sites]
        labels = [
            layout.site_names[s] + (" (off)" if dead == own else f" ({dead:.0f} of {own} off)") * bool(dead)
            for s, dead, own in zip(sites, off, cells, strict=True)
        ]
        at_m = layout.site_m[sites]
        size = np.where(off, 9, 2.5 if many else 8)
        dots = {
            "color": ["red" if n else "black" for n in off],
            "size": size,
            "line": _HALO | {"width": 1 - many},
        }
        traces = [
            *([] if many else [arms | {"line": _HALO}]),
            arms | {"line": {"color": "black", "width": 0.5 if many else 2}},
            {
                "x": at_m.real,
                "y": at_m.imag,
                "text": labels,
                "hoverinfo": "text",
                "mode": "markers",
                "marker": dots,
            },
        ]
        named = np.arange(len(sites)) if len(sites) <= _MOST_LABELS else np.flatnonzero(off)[:_MOST_LABELS]
        settings = {
            "x": "east (m)",
            "y": "north (m)",
            "height": 540,
            "xaxis": {"range": self._ranges[0], "constrain": "domain", "zeroline": False},
            "yaxis": {"range": self._ranges[1], "scaleanchor": "x", "constrain": "domain", "zeroline": False},
            "annotations": [
                _LABEL | {"x": at_m[n].real, "y": at_m[n].imag, "text": labels[n]} for n in named
            ],
        }
        return [trace | {"showlegend": False} for trace in traces], settings


def _layers(heard: dict[str, Heard]) -> dict[str, Heard]:
    return {_STRONGEST: strongest(heard)} | heard if len(heard) > 1 else heard


def _names(layout: Layout, heard: Heard) -> Array:
    return np.asarray(np.array([*layout.cell_names, "no service"], object)[heard.cell])


def _sectors(layout: Layout, heard: Heard) -> Array:
    return np.asarray(np.array([*(plan.sector for plan in layout.plans), None], object)[heard.cell])


def _colours(sectors: Sequence[Array]) -> Array:
    """A colour's number for each pixel of these maps. Sectors that share the longest borders differ."""
    codes, names = pd.factorize(np.ravel(sectors))
    codes = codes.reshape(np.shape(sectors))
    sides = [(codes[:, 1:], codes[:, :-1]), (codes[..., 1:], codes[..., :-1]), (codes[1:], codes[:-1])]
    pairs = np.concatenate([np.c_[a[a != b], b[a != b]] for a, b in sides])
    pairs = np.r_[pairs, pairs[:, ::-1]]
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    ends = np.searchsorted(pairs[:, 0], np.arange(len(names) + 1))
    colour = np.full(len(names) + 1, len(_AREAS))
    for n in range(len(names)):
        taken = np.bincount(colour[pairs[ends[n] : ends[n + 1], 1]], minlength=len(_AREAS))[: len(_AREAS)]
        colour[n] = (np.roll(taken, -n).argmin() + n) % len(_AREAS)
    return np.where(codes < 0, np.nan, colour[codes])


def _bar(unit: str) -> dict[str, Any]:
    return {"title": {"text": unit}, "thickness": 12}


def _pixels(grid_m: Array, values: Array, names: Array, **style: Any) -> Trace:
    return {
        "type": "heatmap",
        "x": grid_m[0].real,
        "y": grid_m[:, 0].imag,
        "z": values,
        "text": names,
    } | style


def _heat(
    grid_m: Array, values: Array, names: Array, unit: str, limits: tuple[float, float], colours: Any
) -> Trace:
    """In whole decibels, so that a pixel takes one byte of the page."""
    hover = f"%{{text}}: %{{z}} {unit}<extra></extra>"
    style = {"zmin": limits[0], "zmax": limits[1], "colorscale": colours, "colorbar": _bar(unit)}
    return _pixels(grid_m, values.round() + 0.0, names, hovertemplate=hover, hoverongaps=False, **style)


def _areas(grid_m: Array, colours: Array, names: Array) -> Trace:
    """Numbers beyond those of `_AREAS` are their pale shades."""
    pale = [f"rgba({','.join(map(str, bytes.fromhex(colour[1:])))},0.3)" for colour in _AREAS]
    last = 2 * len(_AREAS) - 1
    scale = [[n / last, colour] for n, colour in enumerate([*_AREAS, *pale])]
    return _pixels(
        grid_m, colours, names, hoverinfo="text", zmin=0, zmax=last, colorscale=scale, showscale=False
    )


def _ues(twin: Twin) -> list[Trace]:
    layout = twin.layout
    shown = np.unique(np.linspace(0, len(twin.ues) - 1, min(len(twin.ues), _MOST_UES)).astype(int))
    at, used = twin.ue_readings(shown), layout.carrier[twin.memory["ue"]["cell"][shown]]
    service = twin.memory["ue"]["booked_service"][shown]
    groups = [
        ("not simulated", service == UNSEEN, {"size": 3, "color": "#c4cad1"}),
        *(
            (name, (service == COVERED) & (used == c), {"size": 5, "color": COLOURS[c % len(COLOURS)]})
            for c, name in enumerate(layout.carrier_names)
        ),
        ("no service", service == UNCOVERED, {"size": 8, "color": "#d00000", "symbol": "x"}),
    ]
    return [
        {"x": at["x_m"][own], "y": at["y_m"][own], "name": name, "mode": "markers", "marker": marker}
        for name, own, marker in groups
        if own.any()
    ]
