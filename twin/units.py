"""Spans of time as people write them ("90s", "1h30m"), held as whole milliseconds."""

import re
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

SECOND_MS, MINUTE_MS, HOUR_MS, DAY_MS = 1000, 60_000, 3_600_000, 86_400_000
LONGEST_MS = 400 * DAY_MS

_UNIT_NAMES = {
    DAY_MS: ("d", "day", "days"),
    HOUR_MS: ("h", "hr", "hour", "hours"),
    MINUTE_MS: ("min", "m", "mins", "minute", "minutes"),
    SECOND_MS: ("s", "sec", "second", "seconds"),
    1: ("ms",),
}
_UNIT_MS = {name: size_ms for size_ms, names in _UNIT_NAMES.items() for name in names}
_PART = re.compile(r"\s*(\d{1,15}(?:\.\d{1,9})?)\s*([a-z]+)\s*")


def parse_span_ms(text: object) -> int:
    """The milliseconds in a span such as "250ms", "90s", "15min", "1h30m" or "7d"."""
    written = str(text).lower()
    parts = _PART.findall(written)
    if not parts or _PART.sub("", written) or any(unit not in _UNIT_MS for _, unit in parts):
        raise ValueError(f'{text!r} is not a span of time. Give a number and ms, s, min, h or d, as in "90s"')
    span_ms = sum(float(number) * _UNIT_MS[unit] for number, unit in parts)
    if span_ms > LONGEST_MS:
        raise ValueError(f"{text!r} is longer than the limit of {format_span(LONGEST_MS)}")
    if abs(span_ms - round(span_ms)) > 1e-4:
        raise ValueError(f"{text!r} is not a whole number of milliseconds, which is what the clock counts")
    return round(span_ms)


def format_span(span_ms: int) -> str:
    """The span in the largest unit that keeps it whole."""
    size_ms = next(size for size in _UNIT_NAMES if span_ms % size == 0) if span_ms else SECOND_MS
    return f"{span_ms // size_ms}{_UNIT_NAMES[size_ms][0]}"


def _parse_positive_ms(text: object) -> int:
    if not (span_ms := parse_span_ms(text)):
        raise ValueError("must be longer than zero")
    return span_ms


Span = Annotated[int, BeforeValidator(parse_span_ms), PlainSerializer(format_span)]
PositiveSpan = Annotated[int, BeforeValidator(_parse_positive_ms), PlainSerializer(format_span)]
