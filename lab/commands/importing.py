from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from celltwin.lab.commands import options as o


def command(
    file: Annotated[Path, Argument(help="A trace or a counter export.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv or .parquet file for the tidy table.")
    ] = None,
    columns: o.Columns = None,
    date_order: o.DateOrder = None,
    decimal: o.Decimal = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Read a trace or a counter export into the tidy table, and say how it was read."""
    from celltwin.lab.importing import import_table, parse_mapping

    mapping = parse_mapping(columns or [])
    print(
        import_table(file, out, columns=mapping, date_order=date_order, decimal=decimal, overwrite=overwrite)
    )
    if out:
        print(f"Wrote {out}")
