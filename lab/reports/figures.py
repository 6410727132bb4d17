"""The kinds of figure that reports share, as Plotly's dicts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from celltwin.lab.output.console import as_text

Figure = dict[str, Any]


def figure(title: str, data: Sequence[Mapping[str, Any]], x: str = "", y: str = "", **layout: Any) -> Figure:
    """`x` and `y` are the axes' titles."""
    for axis, text in (("xaxis", x), ("yaxis", y)):
        layout[axis] = {"title": {"text": text}} | layout.get(axis, {})
    return {"data": list(data), "layout": {"title": {"text": title}, "height": 340} | layout}


def lines(title: str, unit: str, frame: pd.DataFrame, x: str = "", **style: Any) -> Figure:
    """A line for each column, against the index."""
    mode = "lines" if len(frame) > 2 else "lines+markers"
    data = [{"x": frame.index, "y": frame[name], "name": str(name), "mode": mode} | style for name in frame]
    from_zero = {"rangemode": "tozero"} if not (frame.to_numpy(float) < 0).any() else {}
    return figure(title, data, x, unit, yaxis=from_zero, showlegend=True)


def thinned(frame: pd.DataFrame, most_rows: int) -> pd.DataFrame:
    """Means of neighbouring rows, so that a page stays small."""
    if (size := math.ceil(len(frame) / most_rows)) <= 1:
        return frame
    return frame.groupby(np.arange(len(frame)) // size).mean().set_axis(frame.index[::size])


def plus_minus(span: Mapping[str, Any]) -> str:
    """An interval's mean and half-width."""
    if span["high"] is None:
        return as_text(span["mean"])
    return f"{as_text(span['mean'])} ± {as_text(float(format(span['high'] - span['mean'], '.2g')))}"
