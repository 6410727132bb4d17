"""What a command shows while it works, and when it is done."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

_LOG_EVERY_S = 20.0
_MOST_ROWS, _MOST_LETTERS = 30, 120
_STDERR = Console(stderr=True)


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[..., None]]:
    """A progress bar on standard error. Call what it yields with each amount done (by default, 1)."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    shown = _STDERR.is_terminal or _STDERR.is_jupyter
    bar = Progress(*columns, TimeRemainingColumn(), console=_STDERR, transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=total)
    done, logged_s = 0.0, time.monotonic()

    def advance(amount: float = 1, remark: str = "") -> None:
        nonlocal done, logged_s
        done += amount
        if shown:
            bar.update(task, completed=done, description=f"{label} {remark}")
        elif time.monotonic() - logged_s > _LOG_EVERY_S:  # A log file gets a line now and then.
            logged_s = time.monotonic()
            print(f"{label}: {done / total:.0%} {remark}", file=sys.stderr, flush=True)

    if shown:
        with bar:
            yield advance
    else:
        yield advance


def as_text(value: object) -> str:
    """A table's entry: four significant digits for a measure, and a dash for what is missing."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "-"
    if isinstance(value, float) or getattr(value, "dtype", None) == "float32":
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"  # type: ignore[arg-type]
    return str(value)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints rows under their headings. For a DataFrame: `print_table(list(frame), frame.values)`."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(columns):
        numeric = any(isinstance(row[index], Real) for row in rows)
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(as_text, row))
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(
        table
    )


def show_warnings(warnings: Iterable[str]) -> None:
    for text in warnings:
        print(f"Warning: {text}")


def show_blocks(blocks: Iterable[Any]) -> None:
    """Prints sentences and DataFrames, as a report's section has them, but no more than a screen of each."""
    for block in blocks:
        if isinstance(block, str):
            print(block)
            continue
        rows = [[_cut(value) for value in row] for row in block.values[:_MOST_ROWS]]
        print_table(list(block), rows)
        print(f"The report has {len(block) - len(rows)} more.\n" if len(block) > len(rows) else "")


def _cut(value: object) -> object:
    return f"{value[:_MOST_LETTERS]}..." if isinstance(value, str) and len(value) > _MOST_LETTERS else value
