"""Snapshots that a long `flow` run stores on its way, so that a zoom need not replay all of it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from celltwin.bridge.link import HANDOVERS
from celltwin.bridge.session import Session
from celltwin.common.errors import InputError
from celltwin.common.times import HOUR_MS
from celltwin.controllers.replay import HANDOVER, Replay, replays_of
from celltwin.lab.output.fingerprints import code_digest
from celltwin.lab.output.ownership import sha256
from celltwin.lab.runs.recorder import Sink
from celltwin.lab.runs.results import SNAPSHOT_FILES, Run
from celltwin.twin import snapshot_file
from celltwin.twin.appointments import COUNT
from celltwin.twin.loader import dump_scenario
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.snapshot import Snapshot, carried_over

# Beside half a day of even one sector, saving takes next to no time.
_LEAST_GAP_MS = 12 * HOUR_MS
_MOST_BYTES = 256 * 10**6


class Waypoints:
    """Stores them in `folder`, evenly spaced. They will be read in `home`."""

    def __init__(self, session: Session, folder: Path, home: Path) -> None:
        self._session, self._twin, self._folder, self._home = session, session.twin, folder, home
        self._files: list[dict[str, Any]] = []
        self._scenario_text = ""

    def begin(self) -> None:
        for entry in self._files:
            (self._folder / entry["file"]).unlink(missing_ok=True)
        self._files.clear()
        twin = self._twin
        from_ms = max(twin.scenario.output.skip_ms, int(twin.now))
        span_ms = min(twin.duration_ms, twin.scenario.zoom_at_ms or twin.duration_ms) - from_ms
        if span_ms > _LEAST_GAP_MS and twin.fidelity == "flow" and twin.resolved.speedup == 1:
            most = min(len(SNAPSHOT_FILES), _MOST_BYTES // twin.snapshot().size_bytes)
            gap_ms = max(math.ceil(span_ms / (most + 1)), _LEAST_GAP_MS)
            for at_ms in range(from_ms + gap_ms, from_ms + span_ms, gap_ms):
                twin.book(at_ms, COUNT, self._store)

    def index(self) -> dict[str, Any]:
        """What the run's summary says of them."""
        return {"snapshots": {"code": code_digest(), "files": list(self._files)}} if self._files else {}

    def _store(self) -> None:
        if self._session.can_go_back or not self._replays_exactly():
            return
        twin, name = self._twin, SNAPSHOT_FILES[len(self._files)]
        path = self._folder / name
        with suppress(OSError, InputError):  # They only save time, so the run goes on without.
            self._scenario_text = self._scenario_text or dump_scenario(
                twin.scenario.model_copy(update={"controllers": []}), (self._home / name).parent
            )
            path.parent.mkdir(exist_ok=True)
            snapshot_file.save(twin.snapshot(), self._scenario_text, path)
            self._files.append({"file": name, "time_ms": int(twin.now), "sha256": sha256(path)})

    def _replays_exactly(self) -> bool:
        """A replay acts as one controller for each whole role, and may differ from any other seating."""
        seats = [seat for seat in self._session.seats if not seat.observer]
        return len({seat.role for seat in seats}) == len(seats) and all(
            not seat.lost and len(seat.cells) == seat.whole_role for seat in seats
        )


def replay_of(
    earlier: Run, scenario: Scenario, close: Scenario, *, from_start: bool
) -> tuple[list[Replay], "Resumption | None"]:
    """The controllers that repeat a run in `close`, a cut of its `scenario`, and where they take it up."""
    snapshot = None if from_start else _latest(earlier, scenario, close)
    wanted = pc.field("time_ms") <= close.duration_ms
    if snapshot:
        wanted &= pc.field("applied_time") >= pa.scalar(_time_of(earlier, snapshot))
    replays = replays_of(earlier.batches("actions"), wanted)
    return replays, Resumption(earlier, snapshot, replays) if snapshot else None


def _latest(earlier: Run, scenario: Scenario, close: Scenario) -> Snapshot | None:
    """Of those from which `close` goes on as it would have from the start."""
    index = earlier.summary.get("snapshots")
    if not (earlier.folder and index and index["code"] == code_digest() and close.seed == scenario.seed):
        return None
    shown_ms = min(close.output.skip_ms, close.warm_up_ms, close.zoom_at_ms or 0)
    for entry in reversed(index["files"]):
        path = earlier.folder / entry["file"]
        with suppress(OSError, InputError):  # An earlier one will do.
            if entry["time_ms"] < shown_ms and sha256(path) == entry["sha256"]:
                return carried_over(snapshot_file.load(path, scenario)[1], resolve_scenario(close))
    return None


def _time_of(run: Run, snapshot: Snapshot) -> np.datetime64:
    """The actions that took effect before this, and no others, are in the snapshot."""
    return np.datetime64(run.summary["start"], "ms") + np.timedelta64(snapshot.now_ms, "ms")


class Resumption:
    """Takes up the replay of a run at one of its snapshots."""

    def __init__(self, earlier: Run, snapshot: Snapshot, replays: list[Replay]) -> None:
        self._earlier, self.snapshot, self._replays = earlier, snapshot, replays

    def catch_up(self, session: Session, sink: Sink) -> None:
        """Records the actions up to the snapshot, and places those that were still on their way."""
        for table in self._past_actions():
            sink("actions", _as_replayed(table))
        seats = {seat.role: seat for seat in session.seats}
        for replay in self._replays:
            for asked_ms, action in replay.asked_before(self.snapshot.now_ms):
                handovers = action.pop(HANDOVERS, None)
                order = seats[str(replay.role)].order(action, handovers)
                order.asked_ms = asked_ms
                session.place(order)

    def _past_actions(self) -> Iterator[pa.Table]:
        """In pieces that split no action."""
        held, until = list[pa.RecordBatch](), _time_of(self._earlier, self.snapshot)
        for batch in self._earlier.batches("actions"):
            times = batch["applied_time"].to_numpy()
            whole = int(times.searchsorted(min(times[-1], until)))
            if whole:
                yield pa.Table.from_batches([*held, batch[:whole]])
                held.clear()
            if times[-1] >= until:
                break
            held.append(batch[whole:])
        if held:
            yield pa.Table.from_batches(held)


def _as_replayed(actions: pa.Table) -> pa.Table:
    """A replay lists an action's settings by name, and then its handovers."""
    settings, roles = (pc.dictionary_encode(actions[name].combine_chunks()) for name in ("setting", "role"))
    names = settings.dictionary.to_pylist()
    ranked = sorted(names, key=lambda name: (name == HANDOVER, name))
    rank = np.array([ranked.index(name) for name in names])[settings.indices.to_numpy()]
    begins = (np.diff(actions["time_ms"].to_numpy()) != 0) | (np.diff(roles.indices.to_numpy()) != 0)
    key = np.r_[0, begins.cumsum()] * len(names) + rank
    return actions if (np.diff(key) >= 0).all() else actions.take(key.argsort(kind="stable"))
