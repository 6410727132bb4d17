"""Which of a file's columns holds what, by the table of aliases or by the user's mapping."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from celltwin.data.errors import InputError, nearest_choice
from celltwin.data.sheets import Row, clean_text

PERIOD_DIVISORS_MS = {"milliseconds": 1, "seconds": 1000}
"""In a formula, these stand for the length of the period."""

_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_UNIT_TOKEN = re.compile(r"%|[^\W\d_]+(?:/s\b)?")
_SILENT_UNITS = {"deg", "degree", "degrees", "ms", "none", "number"}


@dataclass(frozen=True)
class Source:
    """Where a tidy column comes from: (value + plus - minus) / over."""

    value: str
    plus: tuple[str, ...] = ()
    minus: tuple[str, ...] = ()
    over: str | None = None
    unit: str | None = None
    mapped: bool = False
    rivals: tuple[str, ...] = ()
    """Other columns whose names fit too."""

    @property
    def columns(self) -> list[str]:
        over = [self.over] if self.over and self.over not in PERIOD_DIVISORS_MS else []
        return [self.value, *self.plus, *self.minus, *over]

    def __str__(self) -> str:
        text = " - ".join([" + ".join(map(repr, (self.value, *self.plus))), *map(repr, self.minus)])
        if not self.over:
            return text
        over = f"the period's {self.over}" if self.over in PERIOD_DIVISORS_MS else repr(self.over)
        return f"({text}) / {over}" if self.plus or self.minus else f"{text} / {over}"


@cache
def _aliases() -> dict[str, Any]:
    return tomllib.loads(files("celltwin.data").joinpath("aliases.toml").read_text(encoding="utf-8"))


@cache
def _canonical(section: str) -> dict[str, str]:
    return {other: word for word, others in _aliases()[section].items() for other in others}


@cache
def _units() -> dict[str, str]:
    named = {unit.lower(): unit for units in _aliases()["units"].values() for unit in units}
    return named | _canonical("unit_spellings")


def unit_sizes(kind: str | None) -> dict[str, float]:
    """The units of a kind of quantity, each with its size in the tidy unit."""
    return _aliases()["units"].get(kind, {})


def unit_in(text: str, kind: str | None) -> str | None:
    """The last unit of this kind that `text` names."""
    sizes = unit_sizes(kind)
    for token in reversed(_UNIT_TOKEN.findall(unicodedata.normalize("NFKC", text))):
        if (unit := token if token in sizes else _units().get(token.lower())) in sizes:
            return unit
    return None


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    """A name without its unit, case, spaces or punctuation."""
    words = re.findall(r"[^\W_]+", _BRACKETS.sub(" ", name.lower()))
    if len(words) > 1 and (words[-1] in _units() or words[-1] in _SILENT_UNITS):
        words.pop()
    return "".join(words)


@lru_cache(maxsize=4096)
def _words(name: str) -> frozenset[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[UD]L)(?=[A-Z][a-z])", " ", name).lower()
    words = re.findall(r"[a-z]+|5g|p5", re.sub(r"\b(down|up)[ -]link", r"\1link", spaced))
    return frozenset(_canonical("synonyms").get(word, word) for word in words)


class Vocabulary:
    """The tidy columns of one kind of table, "counters" or "sites", and the names that they go by."""

    def __init__(self, table: str, mapping: Mapping[str, str] | None = None) -> None:
        self._rules: dict[str, dict[str, Any]] = _aliases()[table]
        self._mapping = dict(mapping or {})
        for target in self._mapping:
            if target not in self._rules:
                raise InputError(
                    f"No tidy column is called {target!r}. {nearest_choice(target, self._rules)}"
                )
        names = [name for rule in self._rules.values() for name in rule.get("names", [])]
        names += [counter["value"] for rule in self._rules.values() for counter in rule.get("counters", [])]
        names += [name for given in self._mapping.values() for name in (given, given.rpartition(":")[0])]
        self._known = set(map(_key, names)) - {""}

    def kind(self, target: str) -> str | None:
        return self._rules[target].get("kind")

    def is_known(self, name: str) -> bool:
        return _key(name) in self._known or any(self._fits(rule, name) for rule in self._rules.values())

    def match(self, path: Path, header: Sequence[str], remarks: Iterable[Row] = ()) -> dict[str, Source]:
        """The source of each tidy column that `header` has. `remarks` are rows that may state units."""
        found = {target: self._mapped(path, target, header) for target in self._mapping}
        taken = {source.value for target, source in found.items() if target != "demand"}
        free = [name for name in header if name not in taken]
        by_key = {_key(name): name for name in reversed(free)}
        for target, rule in self._rules.items():
            if target not in found and (source := self._named(target, rule, free, by_key)):
                found[target] = source
        claimed = {name for source in found.values() for name in source.columns}
        for target, rule in self._rules.items():
            if target not in found and (source := self._worded(rule, [n for n in free if n not in claimed])):
                found[target] = source
        remarks = list(remarks)
        return {
            target: self._with_unit(target, found[target], remarks)
            for target in self._rules
            if target in found
        }

    def _mapped(self, path: Path, target: str, header: Sequence[str]) -> Source:
        given = clean_text(self._mapping[target])
        by_folded = {name.casefold(): name for name in header}
        if given.casefold() in by_folded:
            return Source(by_folded[given.casefold()], mapped=True)
        name, _, written_unit = (part.strip() for part in given.rpartition(":"))
        if name.casefold() not in by_folded:
            raise InputError(
                f"{path}: there is no column {name or given!r}. {nearest_choice(name or given, header)}"
            )
        if not (unit := unit_in(written_unit, self.kind(target))):
            units = ", ".join(unit_sizes(self.kind(target))) or "no unit"
            raise InputError(f"{written_unit!r} is not a unit for {target}, which takes {units}.")
        return Source(by_folded[name.casefold()], unit=unit, mapped=True)

    @staticmethod
    def _named(target: str, rule: dict[str, Any], header: list[str], by_key: dict[str, str]) -> Source | None:
        if target in header:
            return Source(target)
        for name in rule.get("names", []):
            if _key(name) in by_key:
                return Source(by_key[_key(name)])
        for counter in rule.get("counters", []):
            try:
                plus, minus = (
                    tuple(by_key[_key(name)] for name in counter.get(key, [])) for key in ("plus", "minus")
                )
                over = counter.get("over")
                over = over if over is None or over in PERIOD_DIVISORS_MS else by_key[_key(over)]
                return Source(by_key[_key(counter["value"])], plus, minus, over, counter.get("unit"))
            except KeyError:
                continue
        return None

    @staticmethod
    def _fits(rule: dict[str, Any], name: str) -> bool:
        if "needs" not in rule:
            return False
        words = _words(name)
        if rule.get("kind") == "volume" and unit_in(name, "rate"):
            return False
        return all(words.intersection(choices) for choices in rule["needs"]) and words.isdisjoint(
            rule.get("never", [])
        )

    def _worded(self, rule: dict[str, Any], header: list[str]) -> Source | None:
        def rank(name: str) -> tuple[bool, int, int]:
            words = _words(name)
            one_service = bool(re.search(r"(?i)qci\W*[1-7]", name))
            return one_service, -len(words.intersection(rule.get("prefer", []))), len(words)

        fitting = sorted((name for name in header if self._fits(rule, name)), key=rank)
        return Source(fitting[0], rivals=tuple(fitting[1:])) if fitting else None

    def _with_unit(self, target: str, source: Source, remarks: list[Row]) -> Source:
        """The unit that the user gave, else the file's, else the one that the vendor defines."""
        kind = self.kind(target)
        if not kind or source.over or (source.mapped and source.unit):
            return source
        # The "bits" in the middle of L.Thrp.bits.DL must not outrank a unit stated elsewhere.
        stated = unit_in(" ".join(_BRACKETS.findall(source.value)), kind)
        documented = (
            unit_in(text, kind)
            for row in remarks
            if any(isinstance(value, str) and clean_text(value) == source.value for value in row)
            for text in map(clean_text, row)
            if len(_UNIT_TOKEN.findall(text)) == 1
        )
        unit = stated or next(filter(None, documented), None) or unit_in(source.value, kind) or source.unit
        return replace(source, unit=unit)
