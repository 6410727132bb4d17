"""How the user settles a doubt about a file, which depends on where the file was named."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Remedy:
    """Each field completes a sentence like "Settle it with ..."."""

    mapping: str
    date_order: str = "--date-order {}"
    decimal: str = '--decimal "." or --decimal ","'
    demand: str = ""
    """Where demand is mapped in another way than the other columns."""

    def map(self, target: str, column: str = "COLUMN") -> str:
        form = self.demand if target == "demand" and self.demand else self.mapping
        text = form.format(target=target, column=column)
        return re.sub(r'--map "([\w.=:]+)"', r"--map \1", text)  # Quotes only where a shell needs them.


_BY_IMPORT = "celltwin import {} --out tidy.csv (then replay that)"
_BY_EDITING = "a copy that has no thousands separators, and commas between its columns"

EXPORT = Remedy('--map "{target}={column}"')
TRACE = Remedy(
    _BY_IMPORT.format(EXPORT.mapping),
    'demand.date_order = "{}"',
    _BY_IMPORT.format(EXPORT.decimal),
    'demand.column = "{column}"',
)
SITE_TABLE = Remedy('network.columns.{target} = "{column}"', decimal=_BY_EDITING)
COSTS = Remedy("a column named {target}", decimal=_BY_EDITING)
CELLS_PREFIX = "cells."
CALIBRATED_CELLS = Remedy(f'--map "{CELLS_PREFIX}{{target}}={{column}}"', decimal=_BY_EDITING)
