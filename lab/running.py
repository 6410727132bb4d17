"""One run of a scenario, and a closer look at a stretch of it."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from celltwin.bridge.controller import Controller
from celltwin.controllers.catalogue import file_of, make_controllers
from celltwin.data.errors import InputError
from celltwin.lab.children import started
from celltwin.lab.folders import output_folder
from celltwin.lab.results import RUN_FILES, Run, load_run
from celltwin.twin.blueprint import input_files
from celltwin.twin.loader import Overrides, Source, load_scenario, parse_overrides
from celltwin.twin.units import format_span, parse_span_ms

if TYPE_CHECKING:
    import pandas as pd

    from celltwin.twin.engine import Twin

Controllers = str | Path | Controller | Sequence[str | Path | Controller] | None


def listed(controllers: Controllers) -> list[Any]:
    given = [controllers] if isinstance(controllers, str | Path | Controller) else controllers or []
    return [one if isinstance(one, Controller) else str(one) for one in given]


def run(
    scenario: Source,
    controllers: Controllers = None,
    *,
    out: str | Path | None = None,
    seed: int | None = None,
    trace: str | Path | None = None,
    overrides: Overrides = None,
    overwrite: bool = False,
    setup: "Callable[[Twin], object] | None" = None,
) -> Run:
    """Runs a scenario, and writes the results if `out` names a folder.

    A controller given by name gets a process of its own. If any is given as an object, all run in this one.
    `setup` is called with the twin before the run, to start SimPy processes.
    """
    loaded = load_scenario(scenario, overrides, seed=seed, trace=trace)
    given = listed(loaded.controllers if controllers is None else controllers)
    names = [one if isinstance(one, str) else type(one).__name__ for one in given]
    own = [path for one in given if (path := file_of(one) if isinstance(one, str) else Path())]
    with ExitStack() as stack:
        # They start up while the twin is being built.
        children = stack.enter_context(started(names)) if given and given == names else None
        from celltwin.bridge.local import seat_locally
        from celltwin.bridge.session import Session
        from celltwin.lab.episode import Episode
        from celltwin.twin.engine import Twin

        session = Session(Twin(loaded))
        if children:
            server = children.server
            server.session, server.on_wake = session, children.check
            server.gather(lambda: len(session.seats) == len(children.processes))
        else:
            made = [
                each for one in given for each in (make_controllers(one) if isinstance(one, str) else [one])
            ]
            play = seat_locally(session, made)
        inputs = [*input_files(loaded), *own]
        folder = (
            stack.enter_context(output_folder(out, RUN_FILES, overwrite=overwrite, inputs=inputs))
            if out
            else None
        )
        episode = Episode(session, folder, names, ["actions.parquet"] if own else names)
        with episode.recording() as tick:
            if setup:
                setup(session.twin)
            if children:
                server.on_wake = tick
                server.play()
            else:
                play(tick)
    return episode.run


def busiest_ms(cells: "pd.DataFrame", start: datetime, span_ms: int) -> int:
    """When the stretch of that length with the most offered traffic begins."""
    offered = cells.groupby("time")["offered_mb"].sum()
    ahead = offered[::-1].rolling(timedelta(milliseconds=span_ms)).sum()
    return (ahead.idxmax() - start) // timedelta(milliseconds=1)


def zoomed(at_ms: int, span_ms: int) -> dict[str, Any]:
    """The overrides that turn a `flow` scenario into that stretch of it at `tti`."""
    at = format_span(at_ms)
    return {"zoom_at": at, "warm_up": at, "output.skip": at, "duration": format_span(at_ms + span_ms)}


def zoom(
    folder: str | Path,
    *,
    at: str = "busiest",
    duration: str = "2min",
    out: str | Path | None = None,
    overrides: Overrides = None,
    overwrite: bool = False,
) -> Run:
    """Repeats a run with its recorded actions up to `at`, and goes on from there at `tti`.

    `at` is "busiest", a time of day, a date and time, or a span from the start.
    """
    earlier, actions = load_run(folder), Path(folder) / "actions.parquet"
    start, end_ms = (
        datetime.fromisoformat(earlier.summary["start"]),
        round(1000 * earlier.summary["simulated_s"]),
    )
    try:
        span_ms = parse_span_ms(duration)
        at_ms = (
            min(busiest_ms(earlier.cells, start, span_ms), max(end_ms - span_ms, 0))
            if at == "busiest"
            else _offset_ms(at, start)
        )
    except ValueError as error:
        raise InputError(
            f"--at takes 19:00, 2024-03-04T19:00 or 19h, and --duration 2min: {error}."
        ) from None
    if not 0 <= at_ms < end_ms:
        raise InputError(f"--at {at} lies outside the run, which lasts {format_span(end_ms)} from {start}.")
    changes = zoomed(at_ms, min(span_ms, end_ms - at_ms))
    scenario = load_scenario(Path(folder))
    changes |= {"output.interval": False} if scenario.output.interval_ms else {}
    controllers = [actions] if len(earlier.actions) else []
    return run(
        scenario, controllers, out=out, overrides=changes | parse_overrides(overrides), overwrite=overwrite
    )


def _offset_ms(at: str, start: datetime) -> int:
    if ":" not in at:
        return parse_span_ms(at)
    if re.match(r"\d\d?:", at):
        moment = datetime.combine(start, time.fromisoformat(at if at[2] == ":" else f"0{at}"))
        moment += timedelta(days=moment < start)
    else:
        moment = datetime.fromisoformat(at).replace(tzinfo=None)
    return (moment - start) // timedelta(milliseconds=1)
