"""Scenario files: reading, extending, overriding, checking and writing."""

import copy
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import reduce
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import tomli_w
from pydantic import ValidationError

from celltwin.common.errors import InputError, nearest_choice
from celltwin.common.files import refuse_newer
from celltwin.data.text import decode, read_bytes
from celltwin.twin import inputs
from celltwin.twin.plausible import count_twins
from celltwin.twin.scenario import BAND_KEYS, CALIBRATED, EARTH_KEYS, FORMAT_VERSION, Input, Scenario, Timed
from celltwin.twin.spelling import Place, canonical, explain

if TYPE_CHECKING:
    from celltwin.twin.effects import Idle

ScenarioSource = str | Path | Scenario | Mapping[str, Any]
Overrides = Mapping[str, Any] | Sequence[str] | None
Raw = dict[str, Any]

MOST_SCENARIO_BYTES = 50 * 10**6
_KEY = re.compile(r'^(?:"[^"]*"|[^=])*')
_TYPED = "--set"
_START, _NORMALISE, _RETUNED = ("start",), ("demand", "normalise"), ("network", "retuned")
_SINCE_VERSION_2 = ("sectors", "technology", "max_carriers")
_EARTH = {"energy": {"model": "earth"}}
_BUNDLED = Path(str(files("celltwin.scenarios")))


class Layer(NamedTuple):
    """One file, dict or `--set`. Later layers lie over earlier ones."""

    label: str
    raw: Raw
    file: Path | None = None
    version: int = FORMAT_VERSION
    inputs: Mapping[str, Input] = {}
    """What its input files held when it was written, by their absolute paths."""
    unused: frozenset[str] = frozenset()
    states_version: bool = False


def bundled_scenarios() -> dict[str, str]:
    """Each bundled scenario's description, by name."""
    paths = sorted(_BUNDLED.glob("*.toml"))
    return {path.stem: tomllib.loads(path.read_text("utf-8"))["description"] for path in paths}


def bundled_text(name: str) -> str:
    if name.lower() not in bundled_scenarios():
        raise InputError(f"{name!r} is not a bundled scenario. {nearest_choice(name, bundled_scenarios())}")
    return (_BUNDLED / f"{name.lower()}.toml").read_text("utf-8")


def load_scenario(
    source: ScenarioSource,
    overrides: Overrides = None,
    *,
    seed: int | None = None,
    trace: str | Path | None = None,
    folder: Path | None = None,
) -> Scenario:
    """A file, a bundled name, a dict or a `Scenario`, with `overrides` such as {"link.scheduler": ...}.

    The paths in a dict are relative to `folder`.
    """
    from celltwin.twin.resolved import resolve_scenario

    changes = parse_overrides(overrides)
    changes |= {} if seed is None else {"seed": seed}
    changes |= {} if trace is None else {"demand.trace": str(trace)}
    if isinstance(source, Scenario) and not changes:
        return inputs.with_digests(source)
    layers = _source_layers(source, folder or Path())
    label = layers[-1].label
    layers += [_layer(_TYPED, canonical(_nested(*one), Scenario, _TYPED), Path()) for one in changes.items()]
    raw = _migrated(reduce(_merged, (layer.raw for layer in layers), Raw()), layers)
    scenario = _after_start(
        _with_new_carriers(_retuned(_validated(raw, layers, label), layers), layers), layers
    )
    for place, path in inputs.named_in(raw):
        layer = layers[_last_to_give(place, layers)]
        if path in layer.inputs:
            inputs.check_unchanged(Path(path), layer.inputs[path], layer.label, ".".join(place))
    try:
        scenario = _after_trace(scenario, layers, source.inputs if isinstance(source, Scenario) else {})
        scenario = _with_bands_of_version_1(scenario, layers)
        idle = resolve_scenario(scenario).idle
        count_twins(scenario)  # A damaged file is refused before any work.
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    for one in idle:
        _excuse_or_refuse(one, layers)
    return inputs.with_digests(scenario.model_copy(update={"unused": [one.key for one in idle]}))


def with_overrides(raw: Raw, overrides: Overrides) -> Raw:
    """A scenario's TOML with these laid over it, and nothing else filled in."""
    layers = (canonical(_nested(*one), Scenario, _TYPED) for one in parse_overrides(overrides).items())
    return reduce(_merged, layers, raw)


def source_files(source: ScenarioSource) -> list[Path]:
    """The scenario's own file, if it has one, and those that it extends."""
    if isinstance(source, Scenario):
        return []
    return [layer.file for layer in reversed(_source_layers(source, Path())) if layer.file]


def dump_scenario(scenario: Scenario, folder: Path | None = None) -> str:
    """TOML with every default written out, which loads to the same scenario.

    Given the `folder` in which it will lie, it names its input files from there, and records their digests.
    """
    raw = _as_raw(scenario)
    if folder is not None:
        inputs.make_portable(raw, folder, scenario.inputs)
    return tomli_w.dumps(raw)


def parse_overrides(overrides: Overrides) -> Raw:
    """Turns ["duration=2h", ...] into a dict."""
    if overrides is None or isinstance(overrides, Mapping):
        return dict(overrides or {})
    # An = inside the key's quotes is part of a name.
    pairs = [
        (key, *text[len(key) :].partition("=")[1:]) for text in overrides for key in _KEY.findall(text)[:1]
    ]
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
    raw = scenario.model_dump(by_alias=True, exclude_none=True)
    return raw | ({"unused": list(scenario.unused)} if scenario.unused else {})


def _source_layers(source: ScenarioSource, folder: Path) -> list[Layer]:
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
    # Before the keys are looked at, since a later version has others.
    refuse_newer(label, raw.get("version"), FORMAT_VERSION)
    raw = canonical(raw, Scenario, label)
    parent = raw.pop("extends", None)
    try:
        parents = _file_layers(str(parent), folder, chain) if parent else []
    except InputError as error:
        raise InputError(f"{label}: extends {error}") from None
    return [*parents, _layer(label, raw, folder, chain[-1] if chain else None)]


def _layer(label: str, raw: Raw, folder: Path, file: Path | None = None) -> Layer:
    """Sets apart what a file says of itself, which no other inherits."""
    own = _validated({key: raw.pop(key) for key in ("version", "inputs", "unused") if key in raw}, [], label)
    known = inputs.make_absolute(raw, folder, own.inputs)
    return Layer(
        label,
        raw,
        file,
        own.version,
        known,
        frozenset(map(str.casefold, own.unused)),
        "version" in own.model_fields_set,
    )


def _migrated(raw: Raw, layers: list[Layer]) -> Raw:
    """Writes out the defaults of version 1 that have changed since."""
    if any(_is_calibration(layer) and "fit" not in layer.raw for layer in layers):
        raw = _merged({"network": {"tdd_bands": False}} | _EARTH, raw)  # Its scenario states no version.
    if any(layer.version == 1 for layer in layers) or _could_be_of_version_1(layers):
        raw = _merged(_EARTH, raw)
    if all(layer.version > 1 for layer in layers):
        return raw
    named = dict(inputs.named_in(raw))
    if inputs.SITES in named:
        raw = _merged({"settings": {"tilt_deg": 15.0}, "propagation": {"penetration_db": 20.0}}, raw)
        raw = _merged({"network": {"tdd_bands": False}}, raw)
    if inputs.TRACE in named and layers[_last_to_give(inputs.TRACE, layers)].version == 1:
        raw = _merged({"demand": {"replay": "plain"}}, raw)
    return raw


def _could_be_of_version_1(layers: list[Layer]) -> bool:
    """Files that were written by hand for that version seldom state it."""
    layer = layers[0]
    tables = (layer.raw.get(name) for name in ("carriers", "ues"))
    entries = (entry for table in tables if isinstance(table, dict) for entry in table.values())
    keys = {*layer.raw, *(key for entry in entries if isinstance(entry, dict) for key in entry)}
    energy = {key for one in layers if isinstance(own := one.raw.get("energy"), dict) for key in own}
    if any(one.states_version for one in layers) or energy - set(EARTH_KEYS):
        return False
    return keys.isdisjoint(_SINCE_VERSION_2)


def _with_bands_of_version_1(scenario: Scenario, layers: list[Layer]) -> Scenario:
    """There, a group whose bands were all absent used any."""
    from celltwin.twin.inherited import with_caveat
    from celltwin.twin.resolved import resolve_scenario

    for one in resolve_scenario(scenario).idle:
        if one.fatal and layers[_last_to_give(one.place, layers)].version == 1:
            ues = scenario.ues | {one.place[1]: scenario.ues[one.place[1]].model_copy(update={"bands": []})}
            scenario = with_caveat(scenario, f"{one.key} is left out: {one.reason}.", ues=ues)
    return scenario


def _retuned(scenario: Scenario, layers: list[Layer]) -> Scenario:
    """A carrier's values win over a site table's, unless they were there before the table was named."""
    if not isinstance(scenario.network.sites, str):
        return scenario
    retuned = dict.fromkeys(scenario.network.retuned)
    for name, key in product(scenario.carriers, BAND_KEYS):
        place = ("carriers", name, key)
        if getattr(scenario.carriers[name], key) and _rank(place, layers) >= _rank(inputs.SITES, layers):
            layer = layers[_last_to_give(place, layers)]
            # A scenario that was written out has all its layers in one, so its own list must tell.
            if layer.version > 1 and not _holds(layer.raw, _RETUNED):
                retuned[f"{name}.{key}"] = None
    network = scenario.network.model_copy(update={"retuned": list(retuned)})
    return scenario.model_copy(update={"network": network})


def _with_new_carriers(scenario: Scenario, layers: list[Layer]) -> Scenario:
    """A carrier that is laid over a network with users would otherwise be one that none of them prefers."""

    def first_to_give(*place: str) -> int:
        return next((number for number, layer in enumerate(layers) if _holds(layer.raw, place)), -1)

    if isinstance(scenario.network.sites, str) or (users := first_to_give("ues")) < 0:
        return scenario
    later = [name for name in scenario.carriers if first_to_give("carriers", name) > users]
    named = {name.casefold() for group in scenario.ues.values() for name in group.camping}
    carriers = dict(scenario.carriers)
    for name in later if len(later) < len(carriers) else ():
        given, layer = carriers[name].model_fields_set, layers[first_to_give("carriers", name)]
        if layer.version > 1 and name.casefold() not in named and not given & {"new", "reselection_priority"}:
            carriers[name] = carriers[name].model_copy(update={"new": True})
    return scenario.model_copy(update={"carriers": carriers})


def _after_start(scenario: Scenario, layers: list[Layer]) -> Scenario:
    """Changes and events that were timed from another start are kept in their place, or else named."""
    from celltwin.twin.inherited import with_moved_spans_named, with_shutdowns_dated

    moved: list[str] = []
    for place in (("changes",), ("demand", "events")):
        if not 0 <= (rank := _rank(place, layers)) < _rank(_START, layers):
            continue
        raw = reduce(_merged, (layer.raw for layer in layers[: rank + 1]), Raw())
        before = _validated({key: raw[key] for key in ("start", "duration") if key in raw}, [], "scenario")
        if before.start == scenario.start:
            continue
        if place == ("changes",) and before.start and scenario.demand.trace and _is_calibration(layers[rank]):
            scenario = with_shutdowns_dated(scenario, before.start, before.duration_ms)
        timed: Sequence[Timed] = scenario.changes if place == ("changes",) else scenario.demand.events
        moved += [".".join((*place, str(n))) for n, one in enumerate(timed) if isinstance(one.at, int)]
    return with_moved_spans_named(scenario, moved)


def _after_trace(scenario: Scenario, layers: list[Layer], read: Mapping[str, Input]) -> Scenario:
    """`normalise = false` was meant for the trace beside it, and another's values may be in any unit."""
    from celltwin.twin.inherited import with_units_checked

    demand, rank = scenario.demand, _rank(inputs.TRACE, layers)
    if demand.normalise or not demand.trace or _rank(_NORMALISE, layers) >= rank:
        return scenario
    for layer in layers[:rank]:
        if path := dict(inputs.named_in(layer.raw)).get(inputs.TRACE):
            known = layer.inputs.get(path) or read.get(path)
            if inputs.digest(Path(demand.trace)) == (known.sha256 if known else inputs.digest(Path(path))):
                return scenario  # It has only moved.
    return with_units_checked(scenario, calibrated=any(map(_is_calibration, layers)))


def _is_calibration(layer: Layer) -> bool:
    return str(layer.raw.get("description")).startswith(CALIBRATED)


def _validated(raw: Raw, layers: list[Layer], label: str) -> Scenario:
    try:
        return Scenario.model_validate(raw)
    except ValidationError as error:
        place, message = explain(error)
    if place and (last := _last_to_give(place, layers)) >= 0:
        label = layers[last].label
    raise InputError(f"{label}: {'.'.join(place)}{': ' if place else ''}{message}.")


def _excuse_or_refuse(idle: "Idle", layers: list[Layer]) -> None:
    """A key without effect is a mistake of whoever gave it, unless that only came about later."""
    start = f"{layers[_last_to_give(idle.place, layers)].label}: {idle.key} has no effect: {idle.reason}."
    if idle.fatal:
        raise InputError(f"{start} Name one of those, or remove the key.")
    given = _rank(idle.place, layers)
    caused = max([0, *(_rank(cause, layers) for cause in idle.causes)])
    if given < caused + idle.mild:
        return
    if not any(layer.version == 1 or idle.key.casefold() in layer.unused for layer in layers[given:]):
        raise InputError(
            f'{start} To go on without its effect, remove the key or set unused = ["{idle.key}"].'
        )


def _rank(place: Place, layers: list[Layer]) -> int:
    """As `_last_to_give`, but all of --set is one layer, since its order means nothing."""
    return min(_last_to_give(place, layers), sum(layer.label != _TYPED for layer in layers))


def _last_to_give(place: Place, layers: list[Layer]) -> int:
    """The number of that layer, or -1."""
    return max((number for number, layer in enumerate(layers) if _holds(layer.raw, place)), default=-1)


def _holds(raw: Any, place: Place) -> bool:
    if not place or not isinstance(raw, dict):
        return True
    return any(key.casefold() == place[0].casefold() and _holds(raw[key], place[1:]) for key in raw)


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
        if (
            value is False
            and key in merged
            and not isinstance(merged[key], bool)
            and key not in ("on", "sleep", "tdd")
        ):
            del merged[key]
        else:
            merged[key] = _merged(merged.get(key), value)
    return merged
