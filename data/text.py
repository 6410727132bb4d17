"""A user's file as bytes or text."""

import gzip
import zlib
from pathlib import Path

from celltwin.data.errors import InputError

MOST_BYTES = 2 * 10**9


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = b"" if path.stat().st_size > MOST_BYTES else file.read(MOST_BYTES + 1)
        if max(len(content), path.stat().st_size) > MOST_BYTES:
            raise InputError(
                f"{path}: over the limit of {MOST_BYTES / 1e9:g} GB. Export fewer cells or days."
            )
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    return content


def decode(content: bytes, path: Path) -> str:
    """The text in `content`, which must be UTF-8. Other encodings cannot be told apart for certain."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{path}, line {line}: not UTF-8 text. Save it as UTF-8 (in Excel, as "CSV UTF-8" or a workbook).'
        ) from None
