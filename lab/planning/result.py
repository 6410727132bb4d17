"""The result of a capacity plan."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from celltwin.lab.planning.strain import Target
from celltwin.twin.scenario import Scenario

COSTS = "costs.csv"


@dataclass
class Plan:
    verdict: str
    """In a few sentences."""
    congestion: pd.DataFrame
    """Each cell's first `month` over the target if nothing is done, from `month_low` to `month_high`."""
    fixes: pd.DataFrame
    sectors: pd.DataFrame
    """Each sector's worst cell under the plan, in each month that was run, on fresh seeds."""
    costs: pd.DataFrame
    outlook: pd.DataFrame
    """The network's KPIs in those months, with and without the plan, on the same seeds."""
    scenario: Scenario
    """The network with all the fixes, at the last month's demand."""
    target: Target
    folder: Path | None = None
    notes: list[str] = field(default_factory=list)
    """What the plan rests on."""
