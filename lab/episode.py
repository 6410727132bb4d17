"""One episode of a session, from its first file to its report."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from celltwin.bridge.session import Session
from celltwin.controllers.trained import replace_file
from celltwin.lab.console import progress
from celltwin.lab.folders import write_json
from celltwin.lab.recorder import Recorder
from celltwin.lab.results import FORMAT, SCENARIO, SUMMARY, VERSION, Run, Tables
from celltwin.twin.loader import dump_scenario

_WRITE_EVERY_S = 2.0


class Episode:
    """Records while it is entered. Whatever ends it, the results so far are written and marked."""

    run: Run

    def __init__(
        self, session: Session, folder: Path | None, names: Sequence[str], rerun: Sequence[str]
    ) -> None:
        """`names` are the controllers', and `rerun` those that scenario.toml is to start."""
        self._session, self._twin, self._folder = session, session.twin, folder
        self._names, self._rerun, self._tables = list(names), list(rerun), Tables(folder)
        self._began_s = self._written_s = time.monotonic()
        self._shown_ms: float = 0

    @contextmanager
    def recording(
        self, *, report: bool = True, label: str | None = "Simulating"
    ) -> Iterator[Callable[[], None]]:
        """Call what it yields now and then."""
        recorder = self._session.onlooker = Recorder(self._twin, self._tables.add, self._tables.clear)
        self._write_summary(recorder, "it has not finished, or was killed")
        with ExitStack() as stack:
            advance = (
                stack.enter_context(progress(label, self._twin.duration_ms)) if label else lambda _: None
            )

            def tick() -> None:
                advance(self._twin.now - self._shown_ms)
                self._shown_ms = self._twin.now
                if (
                    self._folder
                    and time.monotonic() - self._written_s > _WRITE_EVERY_S
                    and not self._session.can_go_back
                ):
                    recorder.write()
                    self._written_s = time.monotonic()

            try:
                yield tick
            except BaseException as error:
                stack.close()
                with suppress(OSError):  # The first failure is the one to report.
                    self._finish(recorder, str(error) or "it was interrupted", report)
                if self._folder:
                    error.add_note(f"The results so far are in {self._folder}, marked incomplete.")
                raise
        self._finish(recorder, None, report)

    def _finish(self, recorder: Recorder, failure: str | None, report: bool) -> None:
        self._session.onlooker = None
        self._twin.listeners.clear()
        recorder.finish()
        self._tables.close()
        self.run = Run(self._write_summary(recorder, failure), self._tables)
        if self._folder and report and len(self.run.cells):
            from celltwin.lab.reports.run import write_run_report

            write_run_report(self._folder, self.run, self._twin)

    def _write_summary(self, recorder: Recorder, failure: str | None) -> dict[str, Any]:
        twin = self._twin
        summary = {
            "format": FORMAT,
            "version": VERSION,
            "celltwin": version("celltwin"),
            "seed": twin.seed,
            "start": twin.start.isoformat(),
            "simulated_s": twin.now / 1000,
            "wall_s": round(time.monotonic() - self._began_s, 3),
            "complete": failure is None,
            "incomplete_because": failure,
            "controllers": self._names,
            "unattended_periods": dict(self._session.unattended_periods),
            "notes": twin.notes,
            "kpis": recorder.scorer.kpis(),
        }
        if self._folder:
            rerun = ["actions.parquet"] if self._session.unattended_periods else self._rerun
            resolved = twin.scenario.model_copy(update={"seed": twin.seed, "controllers": rerun})
            replace_file(self._folder / SCENARIO, dump_scenario(resolved).encode())
            write_json(self._folder / SUMMARY, summary)
        return summary
