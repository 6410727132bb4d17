"""One episode of a session, from its first file to its report."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from celltwin.bridge.session import Session
from celltwin.controllers.trained import replace_file
from celltwin.lab.console import progress
from celltwin.lab.folders import Folder, write_json
from celltwin.lab.recorder import Recorder
from celltwin.lab.results import ACTIONS_FILE, FORMAT, SCENARIO, SUMMARY, VERSION, Run, Tables
from celltwin.twin.loader import dump_scenario

_WRITE_EVERY_S = 2.0


class Episode:
    """Records while it is entered. Whatever ends it, the results so far are written and marked."""

    run: Run

    def __init__(
        self,
        session: Session,
        folder: Folder | None,
        names: Sequence[str],
        rerun: Mapping[str, Any],
        subfolder: str = "",
    ) -> None:
        """`names` are the controllers', and `rerun` the keys that scenario.toml needs to repeat the run."""
        self._session, self._twin, self._held, self._subfolder = session, session.twin, folder, subfolder
        self._folder = folder.work / subfolder if folder else None
        self._names, self._rerun, self._tables = list(names), dict(rerun), Tables(self._folder)
        self._began_s = self._written_s = time.monotonic()
        self._shown_ms: float = 0
        self._rows_written, self._scenario_text = False, ""

    @contextmanager
    def recording(
        self, *, report: bool = True, label: str | None = "Simulating"
    ) -> Iterator[Callable[[], None]]:
        """Call what it yields now and then."""
        recorder = self._session.onlooker = Recorder(self._session, self._tables.add, self._tables.clear)
        self._write_summary(recorder, "it has not finished, or was killed")
        with ExitStack() as stack:
            advance = (
                stack.enter_context(progress(label, self._twin.duration_ms)) if label else lambda _: None
            )

            def tick() -> None:
                advance(self._twin.now - self._shown_ms)
                self._shown_ms = self._twin.now
                due = time.monotonic() - self._written_s > _WRITE_EVERY_S
                first = recorder.has_rows and not self._rows_written
                if self._folder and (due or first) and not self._session.can_go_back:
                    recorder.write()
                    self._written_s, self._rows_written = time.monotonic(), recorder.has_rows

            try:
                yield tick
            except BaseException as error:
                stack.close()
                # The first failure is the one to report. A second Ctrl-C leaves the rows as a kill would.
                with suppress(OSError, KeyboardInterrupt):
                    self._finish(recorder, str(error) or "it was interrupted", report)
                if self._folder:
                    error.add_note(f"The results so far are in {self._folder}, marked incomplete.")
                raise
        try:
            self._finish(recorder, None, report)
        except KeyboardInterrupt as error:
            if self._folder:
                error.add_note(f"The run was over, and its rows are in {self._folder}.")
            raise

    def settle(self) -> None:
        """Call it just before the folder lands, since a rerun's files then move."""
        if self._held:
            self._tables.folder = self._held.final / self._subfolder
            self._write_scenario(self._tables.folder)

    def _finish(self, recorder: Recorder, failure: str | None, report: bool) -> None:
        self._session.onlooker = None
        self._twin.listeners.clear()
        recorder.finish()
        self._tables.close()
        self.run = Run(self._write_summary(recorder, failure), self._tables)
        if self._folder and report and self.run.count("cells"):
            from celltwin.lab.reports.run import write_run_report

            write_run_report(self._folder, self.run, self._twin)
            self.run.keep_small_tables()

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
            "warnings": recorder.scorer.warnings(),
            "notes": twin.notes,
            "kpis": recorder.scorer.kpis(),
        }
        if self._folder:
            replay = {"controllers": [ACTIONS_FILE]} if self._session.unattended_periods else {}
            self._resolved = twin.scenario.model_copy(update=self._rerun | replay | {"seed": twin.seed})
            self._write_scenario(self._folder)
            write_json(self._folder / SUMMARY, summary)
        return summary

    def _write_scenario(self, home: Path) -> None:
        """Its paths lead from `home`."""
        assert self._held and self._folder
        if (text := dump_scenario(self._resolved, home)) != self._scenario_text:
            replace_file(self._folder / SCENARIO, text.encode())
            self._scenario_text = text
            if not self._subfolder:
                self._held.pin(SCENARIO)
