"""One self-contained page, from sections of text, tables and Plotly figures. All text stays text."""

import base64
import html
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment

from celltwin.common.files import replace_file
from celltwin.lab.output.console import as_text
from celltwin.lab.output.folders import REPORT, plain

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#6b6b6b", "#b8a800"]
_MOST_ROWS = 500
_TONES = {
    "overloaded": "bad",
    "better": "good",
    "pass": "good",
    "worse": "bad",
    "fail": "bad",
    "failed": "bad",
}
_AXIS = {"gridcolor": "#e8ebee", "zerolinecolor": "#98a2ad", "automargin": True, "title": {"standoff": 8}}
_STYLE = {
    "colorway": COLOURS,
    "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#1c2733"},
    "margin": {"l": 50, "r": 20, "t": 44, "b": 40},
    "title": {"x": 0.01, "font": {"size": 15}},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it.

    A block is a paragraph (str), a table (DataFrame, shown without its index), a figure (a Plotly Figure, or
    its dict of `data` and `layout`), or a list of figures to set side by side.
    """

    heading: str
    blocks: Sequence[Any]


def write_report(
    folder: Path, title: str, lead: str, sections: Sequence[Section], warnings: Sequence[str] = ()
) -> Path:
    """Writes the folder's report.html, which opens with the `warnings` and the sentence `lead`."""
    figures: list[dict[str, Any]] = []
    grids: dict[str, int] = {}

    def prepared(block: Any) -> dict[str, Any]:
        if isinstance(block, str):
            return {"text": block}
        if isinstance(block, pd.DataFrame):
            return _table(block)
        row = block if isinstance(block, list) else [block]
        figures.extend(_figure(one, grids) for one in row)
        return {"figures": len(row)}

    template = files(__package__).joinpath("page.html.j2").read_text("utf-8")
    page = (
        Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        .from_string(template)
        .render(
            title=title,
            warnings=warnings,
            lead=lead,
            sections=[(section.heading, list(map(prepared, section.blocks))) for section in sections],
            grids=f"[{','.join(grids)}]".replace("<", "\\u003c"),
            figures=json.dumps(figures, separators=(",", ":")).replace("<", "\\u003c"),
            plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
        )
    )
    replace_file(folder / REPORT, page.encode())
    return folder / REPORT


def _table(frame: pd.DataFrame) -> dict[str, Any]:
    rows = frame.head(_MOST_ROWS).astype(object).to_numpy()
    kinds = ["number" if any(isinstance(value, Real) for value in column) else "" for column in rows.T]
    return {
        "headings": list(zip(frame.columns, kinds, strict=True)),
        "rows": [
            [(text, _TONES.get(text, kind)) for text, kind in zip(map(as_text, row), kinds, strict=True)]
            for row in rows
        ],
        "left_out": len(frame) - len(rows),
    }


def _figure(figure: Any, grids: dict[str, int]) -> dict[str, Any]:
    spec = figure if isinstance(figure, Mapping) else figure.to_plotly_json()
    layout = {key: value for key, value in spec.get("layout", {}).items() if key != "template"}
    style = {"template": {"layout": _STYLE}}
    return {"data": _encoded(spec["data"], grids), "layout": _encoded(layout, grids) | style}


def _grid(values: Any) -> str | None:
    """A map's pixels as their few distinct values and a code for each, which the page unpacks."""
    codes, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
    if len(distinct) > (2**8 if values.dtype.kind == "f" else 2**16):
        return None
    packed = base64.b64encode(codes.astype("u1" if len(distinct) <= 2**8 else "<u2").tobytes()).decode()
    grid = {"values": _encoded(distinct, {}), "codes": packed, "columns": values.shape[1]}
    return json.dumps(grid, separators=(",", ":"))


def _encoded(value: Any, grids: dict[str, int], key: str = "") -> Any:
    """A figure as JSON. Plotly reads some HTML in any label, so its strings are escaped.

    It numbers the `grids` that it meets, so that the page holds each only once.
    """
    if isinstance(value, pd.Series | pd.Index):
        value = value.to_numpy()
    if isinstance(value, np.ndarray):
        if value.ndim == 2 and value.size > 100 and (grid := _grid(value)):
            return {"grid_number": grids.setdefault(grid, len(grids))}
        if value.dtype.kind == "f" and value.size > 100 and key in ("x", "y", "z"):
            packed = base64.b64encode(value.astype("<f4").tobytes()).decode()
            return {"dtype": "f4", "bdata": packed, "shape": ",".join(map(str, value.shape))}
        value = (value.astype("datetime64[ms]").astype(str) if value.dtype.kind == "M" else value).tolist()
    if isinstance(value, Mapping):
        return {name: _encoded(item, grids, name) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_encoded(item, grids, key) for item in value]
    value = plain(value)
    if value is None or isinstance(value, int | float):
        return value
    text = html.escape(str(value), quote=False).replace("\n", "<br>")
    return re.sub("&lt;(br|/?extra)&gt;", r"<\1>", text) if key == "hovertemplate" else text
