"""Scenario files: reading, extending, overriding, checking and writing."""

import copy
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

import tomli_w
from pydantic import ValidationError

from celltwin.data.errors import InputError, nearest_choice
from celltwin.data.text import decode, read_bytes
from celltwin.twin.scenario import FORMAT_VERSION, Scenario
from celltwin.twin.settings import Section

Source = str | Path | Scenario | Mapping[str, Any]
Overrides = Mapping[str, Any] | Sequence[str] | None
Raw = dict[str, Any]

MOST_SCENARIO_BYTES = 50 * 10**6
_PATH_KEYS = (("demand", "trace"), ("network", "sites"))
_BUNDLED = Path(str(files("celltwin.scenarios")))


class Layer(NamedTuple):
    """One file, dict or `--set`. Later layers lie over earlier ones."""

    label: str
    raw: Raw
    file: Path | None = None


def bundled_scenarios() -> dict[str, str]:
    """Each bundled scenario's description, by name."""
    paths = sorted(_BUNDLED.glob("*.toml"))
    return {path.stem: tomllib.loads(path.read_text("utf-8"))["description"] for path in paths}


def bundled_text(name: str) -> str:
    if name.lower() not in bundled_scenarios():
        raise InputError(f"{name!r} is not a bundled scenario. {nearest_choice(name, bundled_scenarios())}")
    return (_BUNDLED / f"{name.lower()}.toml").read_text("utf-8")


def load_scenario(
    source: Source, overrides: Overrides = None, *, seed: int | None = None, trace: str | Path | None = None
) -> Scenario:
    """A file, a bundled name, a dict or a `Scenario`, with `overrides` such as {"link.scheduler": ...}."""
    from celltwin.twin.blueprint import blueprint_of

    changes = parse_overrides(overrides)
    changes |= {} if seed is None else {"seed": seed}
    changes |= {} if trace is None else {"demand.trace": str(trace)}
    if isinstance(source, Scenario) and not changes:
        return source
    layers = _source_layers(source, Path())
    label, raw = layers[-1].label, Raw()
    for layer in layers:
        raw = _merged(raw, layer.raw)
    for key, value in changes.items():
        layers.append(Layer("--set", _anchored(_canonical(_nested(key, value), Scenario, "--set"), Path())))
        raw = _merged(raw, layers[-1].raw)
    try:
        scenario = Scenario.model_validate(raw)
    except ValidationError as error:
        raise InputError(_explained(error, layers, label)) from None
    try:
        blueprint_of(scenario)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    return scenario


def source_files(source: Source) -> list[Path]:
    """The scenario's own file, if it has one, and those that it extends."""
    if isinstance(source, Scenario):
        return []
    return [layer.file for layer in reversed(_source_layers(source, Path())) if layer.file]


def dump_scenario(scenario: Scenario, folder: Path | None = None) -> str:
    """TOML with every default written out, which loads to the same scenario."""
    return tomli_w.dumps(_as_raw(scenario))


def parse_overrides(overrides: Overrides) -> Raw:
    """Turns ["duration=2h", ...] into a dict."""
    if overrides is None or isinstance(overrides, Mapping):
        return dict(overrides or {})
    pairs = [text.partition("=") for text in overrides]
    for key, equals, _ in pairs:
        if not equals or not key.strip(". "):
            raise InputError(f"--set {key}: write KEY=VALUE, as in duration=2h.")
    return {key.strip(): parse_value(value) for key, _, value in pairs}


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself, so that words need no quotes."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text.lower() if text.lower() in ('true', 'false') else text}")[
            "value"
        ]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text


def _as_raw(scenario: Scenario) -> Raw:
    return scenario.model_dump(by_alias=True, exclude_none=True)


def _source_layers(source: Source, folder: Path) -> list[Layer]:
    if isinstance(source, Scenario | Mapping):
        given = _as_raw(source) if isinstance(source, Scenario) else copy.deepcopy(dict(source))
        return _layers("scenario", given, folder, ())
    return _file_layers(str(source), folder, ())


def _file_layers(name: str, folder: Path, chain: tuple[Path, ...]) -> list[Layer]:
    path, label = folder / name, str(folder / name)
    if not path.is_file() or path.resolve() in chain[-1:]:
        if name.lower() in bundled_scenarios():
            path, label = _BUNDLED / f"{name.lower()}.toml", name
        elif (path / "scenario.toml").is_file():
            path = path / "scenario.toml"
        elif not path.is_file():
            choices = [*bundled_scenarios(), *(near.name for near in path.parent.glob("*.toml"))]
            raise InputError(f"{label}: no such file or bundled scenario. {nearest_choice(name, choices)}")
    if path.resolve() in chain:
        raise InputError(f"{label}: the files extend one another in a circle.")
    if path.stat().st_size > MOST_SCENARIO_BYTES:
        raise InputError(f"{label}: over the limit of {MOST_SCENARIO_BYTES // 10**6} MB for a scenario.")
    if not (content := read_bytes(path)).strip():
        raise InputError(f"{label}: the file is empty. To start one: celltwin scenarios macro-high")
    text = decode(content, path)
    try:
        raw = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{label}: not valid TOML: {error}. Text and spans of time need straight quotes, as in "
            "duration = \"2h\", decimals need a point, and a Windows path needs 'single quotes'."
        ) from None
    return _layers(label, raw, path.parent, (*chain, path.resolve()))


def _layers(label: str, raw: Raw, folder: Path, chain: tuple[Path, ...]) -> list[Layer]:
    """The scenarios that this one extends, and then itself."""
    raw = _canonical(raw, Scenario, label)
    if isinstance(version := raw.get("version"), int) and version > FORMAT_VERSION:
        raise InputError(f"{label}: version {version} is newer than this celltwin reads. Upgrade celltwin.")
    parent = raw.pop("extends", None)
    try:
        return [
            *(_file_layers(str(parent), folder, chain) if parent else []),
            Layer(label, _anchored(raw, folder), chain[-1] if chain else None),
        ]
    except InputError as error:
        raise InputError(f"{label}: extends {error}") from None


def _anchored(raw: Raw, folder: Path) -> Raw:
    """Makes paths absolute, since each is relative to the file that gives it."""
    for section, key in _PATH_KEYS:
        if isinstance(raw.get(section), dict) and isinstance(value := raw[section].get(key), str | Path):
            raw[section][key] = int(str(value)) if str(value).isdecimal() else str((folder / value).resolve())
    if isinstance(names := raw.get("controllers"), list | str):
        names = [names] if isinstance(names, str) else names
        raw["controllers"] = [
            str((folder / name).resolve()) if "." in str(name) and (folder / str(name)).exists() else name
            for name in names
        ]
    return raw


def _nested(key: str, value: Any) -> Raw:
    if not (parts := re.findall(r'"([^"]*)"|([^."]+)', key)):
        raise InputError(f"--set {key!r}: write KEY=VALUE, as in duration=2h.")
    for quoted, bare in reversed(parts):
        value = {quoted or bare: value}
    return value


def _merged(base: Any, layer: Any) -> Any:
    """Tables merge key by key, `false` removes what is not a switch, and a number picks from a list."""
    if isinstance(base, list) and isinstance(layer, dict) and all(map(str.isdecimal, layer)):
        items = _merged({str(index): item for index, item in enumerate(base)}, layer)
        return list(items.values())
    if not (isinstance(base, dict) and isinstance(layer, dict)):
        return layer
    merged, spelt = dict(base), {key.casefold(): key for key in base}
    for key, value in layer.items():
        key = spelt.get(key.casefold(), key)
        if value is False and key in merged and not isinstance(merged[key], bool) and key != "on":
            del merged[key]
        else:
            merged[key] = _merged(merged.get(key), value)
    return merged


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _fields(section: type[Section]) -> Raw:
    return {field.alias or name: field.annotation for name, field in section.model_fields.items()}


def _folded(word: str) -> str:
    return re.sub(r"[-\s]", "_", word.strip().casefold())


def _canonical(value: Any, annotation: Any, label: str, place: str = "") -> Any:
    """Spells keys and choices as the schema does, and names the nearest one where it cannot."""
    parts = list(_parts(annotation))
    section = next((part for part in parts if isinstance(part, type) and issubclass(part, Section)), None)
    words = [word for part in parts if get_origin(part) is Literal for word in get_args(part)]
    if isinstance(value, str) and words and isinstance(words[0], str):
        if _folded(value) not in words:
            raise InputError(f"{label}: {place[:-1]}: {value!r} is unknown. {nearest_choice(value, words)}")
        return _folded(value)
    if type(value) is date and place == "start.":
        return datetime(value.year, value.month, value.day)
    if section is None or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_canonical(item, section, label, f"{place}{index}.") for index, item in enumerate(value)]
    if get_origin(annotation) is dict or (annotation is not section and all(map(str.isdecimal, value))):
        return {name: _canonical(item, section, label, f"{place}{name}.") for name, item in value.items()}
    fields, result = _fields(section) | ({} if place else {"extends": str}), {}
    for key, item in value.items():
        if (name := _folded(key)) not in fields:
            raise InputError(f"{label}: {place}{key}: unknown key. {_hint(name, fields)}")
        if name in result:
            raise InputError(f"{label}: {place}{key} is given twice. Keep one.")
        result[name] = _canonical(item, fields[name], label, f"{place}{name}.")
    return result


def _hint(key: str, fields: Raw) -> str:
    """The key may be misspelt, or stand under the wrong heading."""
    homes = [key] if key in _fields(Scenario) else []
    for name, annotation in _fields(Scenario).items():
        if isinstance(annotation, type) and issubclass(annotation, Section) and key in _fields(annotation):
            homes.append(f"{name}.{key}")
    if homes:
        where = "" if "." in homes[0] else ", which goes above the first [heading]"
        return f"Did you mean {homes[0]!r}{where}?"
    return nearest_choice(key, fields)


def _explained(error: ValidationError, layers: list[Layer], label: str) -> str:
    # Of the alternatives of a union, the one that got furthest is the one that was meant.
    problem = max(error.errors(), key=lambda one: len(one["loc"]))
    place = [
        str(part)
        for part in problem["loc"]
        if not re.search(r"\[|^(constrained-)?(int|str|float)$", str(part))
    ]
    label = next((name for name, layer, _ in reversed(layers) if place and _holds(layer, place)), label)
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if problem["type"] == "missing":
        message = "is required"
    elif problem["type"] != "value_error":
        message += f", not {str(problem['input'])[:60]!r}"
    return f"{label}: {'.'.join(place)}{': ' if place else ''}{message}."


def _holds(raw: Any, place: list[str]) -> bool:
    if not place or not isinstance(raw, dict):
        return True
    return place[0] in raw and _holds(raw[place[0]], place[1:])
