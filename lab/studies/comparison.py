"""The result of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from celltwin.lab.studies import statistics as stats
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.by_cell import cell_differences
from celltwin.lab.studies.trial import Score, warnings_of


@dataclass
class Comparison:
    verdict: str
    """In a sentence."""
    differences: pd.DataFrame
    """A row for each KPI of each arm after the first."""
    runs: pd.DataFrame
    """A row for each arm and seed, with its plausible `twin` if the scenario has any."""
    guards: pd.DataFrame
    what_differs: pd.DataFrame
    """A row for each scenario key in which an arm is not as the first."""
    confirmation: dict[str, Any] | None = None
    folder: Path | None = None
    scores: dict[str, list[Score]] = field(default_factory=dict, repr=False)
    arms: Sequence[Arm] = field(default=(), repr=False)

    @cached_property
    def by_cell(self) -> pd.DataFrame:
        """As `differences`, with a row for each cell and KPI."""
        return cell_differences(self.arms, self.scores)

    @property
    def warnings(self) -> list[str]:
        return warnings_of(self.scores)

    @property
    def guard_verdict(self) -> str | None:
        return stats.overall(list(self.guards["verdict"])) if len(self.guards) else None
