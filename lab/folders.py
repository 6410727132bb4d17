"""Output folders: one command at a time, nothing overwritten unasked, and no half-written file."""

import itertools
import json
import math
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from celltwin.controllers.trained import replace_file
from celltwin.data.errors import InputError

RESULTS = Path("results")
REPORT = "report.html"
_LOCK = ".lock"


def new_folder(*words: str | Path) -> Path:
    """The first of results/NAME, results/NAME-2, ... that does not exist, named after `words`."""
    name = "-".join(Path(word).stem for word in words)
    folders = (RESULTS / (f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


@contextmanager
def output_folder(
    out: str | Path,
    writes: Sequence[str],
    *,
    overwrite: bool = False,
    resume: bool = False,
    inputs: Iterable[str | Path] = (),
) -> Iterator[Path]:
    """Makes and holds the folder `out`, for a command that writes a report and the files in `writes`.

    If any of those (which may be patterns, or folders) exists, the folder is refused, unless `overwrite`
    deletes them or `resume` keeps them. Other files are left alone, and none of `inputs` is ever deleted.
    """
    folder = Path(out)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{folder} is a file, or lies under one. Give a folder for --out.") from None
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder} is in use by another command. Wait, or give another --out.") from None
    try:
        earlier = [path for pattern in (*writes, REPORT) for path in sorted(folder.glob(pattern))]
        if overwrite:
            _delete(earlier, inputs)
        elif earlier and not resume:
            raise InputError(
                f"{folder} already holds {earlier[0].name}. Give another --out, or --overwrite to replace it."
            )
        yield folder
    except OSError as error:
        if error.errno and not error.filename:  # A failed write, as on a full disk, names no place.
            error.add_note(f"The results in {folder} are incomplete.")
        raise
    finally:
        lock.release()


def _delete(paths: Sequence[Path], inputs: Iterable[str | Path]) -> None:
    for source, path in itertools.product(inputs, paths):
        if Path(source).resolve().is_relative_to(path.resolve()):
            raise InputError(f"--overwrite would delete {source}, which is an input. Give another --out.")
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def plain(value: Any) -> Any:
    """`value` in JSON's own types: arrays as lists, and NaN and infinities, which JSON lacks, as None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Writes the file whole or not at all."""
    replace_file(path, (json.dumps(plain(content), indent=1, default=str) + "\n").encode())


def read_json(path: Path, kind: str, version: int) -> dict[str, Any]:
    """A stored file whose `format` is `kind`, in a version that this program knows."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again, or repeat its command.") from None
    if not isinstance(content, dict) or content.get("format") != kind:
        raise InputError(f"{path} is not a {kind} file.")
    if content.get("version") not in range(1, version + 1):
        raise InputError(
            f"{path} has version {content.get('version')}, and this celltwin reads up to {version}. "
            "Upgrade celltwin."
        )
    return content
