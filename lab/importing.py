"""`celltwin import`: any trace or counter export to the tidy table."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from celltwin.data.counters import Counters, read_counters
from celltwin.data.errors import InputError
from celltwin.data.text import decode, read_bytes
from celltwin.data.tidy import SUFFIXES, write_table


def import_table(
    file: str | Path,
    out: str | Path | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    overwrite: bool = False,
) -> Counters:
    """Reads a trace or a counter export, and writes its tidy table to `out` if that is given.

    `columns` maps tidy names to the file's own, as "Column" or "Column:unit". The result has the DataFrame
    in `table`, and prints as an account of how the file was read.
    """
    path = Path(file)
    if out is not None:
        out = Path(out)
        if not out.name.lower().endswith(SUFFIXES):
            raise InputError(f"{out}: the output's name must end in {' or '.join(SUFFIXES)}.")
        if out.exists() and path.exists() and out.samefile(path):
            raise InputError(f"{out}: that would overwrite the file being read. Give another --out.")
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Give another --out, or --overwrite to replace it.")
    counters = read_counters(path, columns=columns, date_order=date_order, decimal=decimal)
    if out is not None:
        write_table(counters.table, out)
    return counters


def parse_mapping(entries: Sequence[str]) -> dict[str, str]:
    """The values of --map, each NAME=COLUMN or a TOML file of such lines. Later ones win."""
    mapping: dict[str, str] = {}
    for entry in entries:
        name, equals, column = entry.partition("=")
        path = Path(entry)
        if equals and path.suffix.lower() != ".toml":
            mapping[name.strip().lower()] = column
            continue
        if not path.suffix:
            raise InputError(f"--map {entry}: write NAME=COLUMN, as in demand=Load, or give a TOML file.")
        try:
            written = tomllib.loads(decode(read_bytes(path), path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f'{path}: {error}. Write lines like dl_volume_mb = "Payload:GB".') from None
        for name, column in written.items():
            if not isinstance(column, str):
                raise InputError(
                    f'{path}: {name} must be a column\'s name, as in dl_volume_mb = "Payload:GB".'
                )
            mapping[name.lower()] = column
    return mapping
