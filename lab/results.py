"""A run's results, in memory or as a folder."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from celltwin.data.errors import InputError
from celltwin.lab.folders import read_json

if TYPE_CHECKING:
    import pandas as pd

FORMAT, VERSION = "celltwin-run", 1
SUMMARY, SCENARIO = "summary.json", "scenario.toml"
TABLES = ("cells", "actions", "downloads", "events", "ttis")
_UNFINISHED = ".partial.arrows"
RUN_FILES = (SUMMARY, SCENARIO, *(name + suffix for name in TABLES for suffix in (".parquet", _UNFINISHED)))


class Tables:
    """A run's tables, piece by piece. Until the end each is an Arrow stream, which survives a kill."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self._files = folder, ExitStack()
        self._pieces: dict[str, list[pa.Table]] = {}
        self._writers: dict[str, Any] = {}

    def add(self, name: str, table: pa.Table) -> None:
        if self.folder is None:
            self._pieces.setdefault(name, []).append(table)
            return
        if name not in self._writers:
            file = self._files.enter_context((self.folder / (name + _UNFINISHED)).open("wb", buffering=0))
            self._writers[name] = pa.ipc.new_stream(file, table.schema)
            # The schema is written with the first batch, and there may be no other.
            self._writers[name].write_batch(pa.RecordBatch.from_pylist([], table.schema))
        self._writers[name].write_table(table.combine_chunks())

    def clear(self) -> None:
        self._files.close()
        self._pieces.clear()
        self._writers.clear()

    def close(self) -> None:
        self._files.close()
        if self.folder:
            for name in self._writers:
                _to_parquet(self.folder / (name + _UNFINISHED), self.folder / f"{name}.parquet")

    def read(self, name: str) -> pa.Table | None:
        if self.folder is None:
            return pa.concat_tables(self._pieces[name]) if name in self._pieces else None
        whole, stream = self.folder / f"{name}.parquet", self.folder / (name + _UNFINISHED)
        try:
            if whole.exists():
                return pq.read_table(whole)
            return _whole_batches(stream) if stream.exists() else None
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{whole} is damaged ({error}). Copy it again, or repeat the run.") from None


def _to_parquet(stream: Path, whole: Path) -> None:
    partial = whole.with_suffix(".partial")
    try:
        with (
            pa.OSFile(str(stream)) as file,
            pa.ipc.open_stream(file) as batches,
            pq.ParquetWriter(partial, batches.schema) as writer,
        ):
            for batch in filter(len, batches):
                writer.write_batch(batch)
        partial.replace(whole)
    finally:
        partial.unlink(missing_ok=True)
    stream.unlink()


def _whole_batches(path: Path) -> pa.Table:
    batches = []
    with pa.OSFile(str(path)) as file:
        reader = pa.ipc.open_stream(file)
        try:
            for batch in reader:
                batches.append(batch)
        except (pa.ArrowException, OSError):  # The last was being written.
            pass
    return pa.Table.from_batches(batches, reader.schema)


class Run:
    """`summary` is summary.json. The tables are DataFrames."""

    def __init__(self, summary: dict[str, Any], tables: Tables) -> None:
        self.summary, self.folder, self._tables = summary, tables.folder, tables
        self.kpis: dict[str, float] = summary["kpis"]

    def __repr__(self) -> str:
        return f"<Run {self.folder or 'in memory'}: {self.kpis}>"

    def table(self, name: str) -> "pd.DataFrame":
        if (table := self._tables.read(name)) is None:
            remedy = (
                f"Ask for them with output.{name}." if name in TABLES[2:] else "It ended before it wrote any."
            )
            raise InputError(f"This run has no {name}. {remedy}")
        return table.to_pandas()

    @cached_property
    def cells(self) -> "pd.DataFrame":
        return self.table("cells")

    @cached_property
    def actions(self) -> "pd.DataFrame":
        return self.table("actions")

    @cached_property
    def downloads(self) -> "pd.DataFrame":
        return self.table("downloads")

    @cached_property
    def events(self) -> "pd.DataFrame":
        return self.table("events")

    @cached_property
    def ttis(self) -> "pd.DataFrame":
        return self.table("ttis")


def load_run(folder: str | Path) -> Run:
    """The results in a run's folder, also of one that was cut off."""
    return Run(read_json(Path(folder) / SUMMARY, FORMAT, VERSION), Tables(Path(folder)))
