"""Writes the pages that come from the code. A test fails when they are out of date."""

import json
from pathlib import Path
from typing import Literal, get_origin

from celltwin.bridge.protocol import json_schema
from celltwin.twin import scenario as s
from celltwin.twin.counters import COUNTERS
from celltwin.twin.kpis import KPIS
from celltwin.twin.settings import SETTINGS, CellSettings, Section

TABLES = {
    "Above the first heading": s.Scenario,
    "`[network]`": s.Network,
    "Each of `network.sites`, as a list": s.Site,
    "`[carriers.NAME]`": s.Carrier,
    "Cell settings: `[settings]`, `[carriers.NAME]`, `[cells.NAME]`": CellSettings,
    "`[sectors.NAME]`": s.Sector,
    "`[antenna]`": s.Antenna,
    "`[propagation]`": s.Propagation,
    "`[link]`": s.Link,
    "`[rrc]`": s.Rrc,
    "`[energy]`": s.Energy,
    "`[energy.units.NAME]`": s.Unit,
    "`[ues.NAME]`": s.UeGroup,
    "Each of a group's `hotspots`": s.Hotspot,
    "`[demand]`": s.Demand,
    "`[[demand.areas]]`": s.Area,
    "`[[demand.events]]`": s.SpecialEvent,
    "`[roles.NAME]`": s.Role,
    "`[[changes]]`": s.Change,
    "`[output]`": s.Output,
    "`[fit]`": s.Fit,
    '`[inputs."PATH"]`': s.Input,
}


def table(headings, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))


def key_rows(section):
    for name, field in section.model_fields.items():
        inherited = section in (s.Carrier, s.Change) and name in CellSettings.model_fields
        if inherited or isinstance(field.default, Section):
            continue
        default = "required" if field.is_required() else f"`{json.dumps(field.default)}`"
        limits = [
            getattr(rule, end) for end in ("ge", "gt", "le") for rule in field.metadata if hasattr(rule, end)
        ]
        values = " to ".join(f"{limit:g}" for limit in limits) if len(limits) == 2 else ""
        if get_origin(field.annotation) is Literal:
            values = ", ".join(f"`{word}`" for word in field.annotation.__args__)
        if section is CellSettings and name in SETTINGS:
            values = SETTINGS[name].range_text
        yield (
            f"`{field.alias or name}`",
            "" if field.default in (None, [], {}, "") else default,
            values,
            field.description or "",
        )


def pages():
    text = "# Reference\n\nGenerated from the code by `python docs/generate.py`.\n\n## Scenario keys\n"
    for heading, section in TABLES.items():
        about = " ".join(section.__doc__.split())
        text += (
            "\n### "
            f"{heading}\n\n{about}\n\n{table(['Key', 'Default', 'Values', 'Meaning'], key_rows(section))}"
        )
    counters = ((f"`{name}`", one.unit, one.meaning) for name, one in COUNTERS.items())
    text += f"\n## Counters\n\nFor each cell and period.\n\n{table(['Counter', 'Unit', 'Meaning'], counters)}"
    kpis = ((f"`{name}`", ("", "higher", "lower")[one.better], one.meaning) for name, one in KPIS.items())
    text += (
        "\n## KPIs\n\nOver the simulated cells, "
        f"after the warm-up.\n\n{table(['KPI', 'Better', 'Meaning'], kpis)}"
    )
    return {"reference.md": text, "protocol.schema.json": json.dumps(json_schema(), indent=1) + "\n"}


if __name__ == "__main__":
    for name, content in pages().items():
        Path(__file__).with_name(name).write_text(content, "utf-8")
