"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ScenarioName = Annotated[
    str, Argument(metavar="SCENARIO", help="A TOML file, or a name that `celltwin scenarios` lists.")
]
Controllers = Annotated[
    list[str] | None,
    Option(
        "--controller",
        metavar="NAME",
        help="A shipped controller, a trained folder, file.py:Class or an actions.parquet. Repeatable.",
    ),
]
Out = Annotated[
    Path | None, Option("--out", metavar="DIR", help="Where to write. By default, a new folder in results/.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace celltwin's earlier results in --out.")]
Seed = Annotated[int | None, Option("--seed", metavar="N", min=0, help="By default, the scenario's.")]
Seeds = Annotated[int, Option("--seeds", metavar="N", min=1, help="How many seeds, counting up from --seed.")]
Trace = Annotated[Path | None, Option("--trace", metavar="FILE", help="Replay this file's demand.")]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a scenario key, as in duration=2h. Repeatable."),
]
Jobs = Annotated[
    int | None, Option("--jobs", metavar="N", min=1, help="Processes to use. By default, one for each core.")
]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Send the work to this Dask scheduler.")
]
Key = Annotated[Path | None, Option("--key", metavar="FILE", help="A key file from `celltwin keys`.")]
Episodes = Annotated[int | None, Option("--episodes", metavar="N", min=1, help="End after this many.")]
Columns = Annotated[
    list[str] | None,
    Option(
        "--map", metavar="NAME=COLUMN[:UNIT]", help="Name a column, or give a TOML file of them. Repeatable."
    ),
]
DateOrder = Annotated[
    str | None, Option("--date-order", metavar="dmy|mdy|ymd", help="Where dates could be either.")
]
Decimal = Annotated[
    str | None, Option("--decimal", metavar=".|,", help="Where numbers could have either mark.")
]
Vary = Annotated[
    list[str] | None, Option("--vary", metavar="KEY=A,B,C", help="Values for a scenario key. Repeatable.")
]
Budget = Annotated[float, Option("--budget", help="Scales the length of training: 0.05 is a twentieth.")]


def out_or_new(out: Path | None, overwrite: bool, *words: str | Path) -> Path:
    """--out, or else a new folder that is named after `words`."""
    from celltwin.lab.output.folders import new_folder
    from celltwin.lab.refusals import check_overwrite

    check_overwrite(out, overwrite)
    return out or new_folder(*words)
