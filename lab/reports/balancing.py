"""The report of `celltwin reproduce load-balancing`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.lab.reports.figures import figure, lines, plus_minus
from celltwin.lab.reports.page import Section, write_report

_NO_FIGURES = (None, None)


def write_balancing_report(folder: Path, results: dict[str, Any]) -> None:
    claims = []
    for name, own in results["scenarios"].items():
        rule, ours = own["table"]["rule"], own["table"]["memo-pd"]
        t_min, t_std = (ours[kpi]["mean"] / rule[kpi]["mean"] - 1 for kpi in ("t_min_mbps", "t_std_mbps"))
        best = max(own["hypervolume"], key=lambda method: own["hypervolume"][method]["mean"])
        claims.append(
            f"On {name}, memo-pd changes Rule LB's T_min by {t_min:+.0%} and its T_std by {t_std:+.0%}, "
            f"and {best} has the largest hypervolume."
        )
    shares = " and ".join(
        f"{results['budget'] * share:g} on {name}" for name, share in results["shares"].items()
    )
    method = (
        "Every method trained for this share of the thesis' budget: "
        f"{shares}. In training, {results['window']} stood "
        "for each hour. Scores are from whole hours of the focused sector. "
        f"Of at most {len(results['preferences'])} "
        f"policies a method, the front and the table's policy (best at equal weights) were chosen on seeds "
        f"{results['choosing_seeds']}, "
        f"and scored on {len(results['test_seeds'])} others, with 95 % intervals. "
        "Figures 3.8, 3.11 and 3.12 use the choosing seeds. "
        "`scratch` is fine-tuning from a random start, and "
        "`tuned` the constant settings from celltwin tune."
    )
    sections = [Section("Method", [method])]
    sections += [Section(name, _blocks(own)) for name, own in results["scenarios"].items()]
    write_report(folder, "Load balancing, beside Feriani (2021)", " ".join(claims), sections)


def _blocks(own: dict[str, Any]) -> list[Any]:
    thesis, traffic, check = own["thesis"], own["traffic"], own["tti"]
    table = pd.DataFrame(
        {"method": method}
        | {kpi: plus_minus(span) for kpi, span in row.items()}
        | dict(zip(("thesis T_min", "thesis T_std"), thesis["table"].get(method, _NO_FIGURES), strict=True))
        for method, row in own["table"].items()
    )
    volumes = pd.DataFrame(
        {"method": method, "hypervolume": plus_minus(span), "thesis": thesis["hypervolume"].get(method)}
        | {"non-dominated (Fig. 3.10)": own["non_dominated"][method]}
        | own["training"].get(method, {})
        for method, span in own["hypervolume"].items()
    )
    units = {"active_users": "UEs", "user_throughput_mbps": "Mbit/s", "prb_utilisation": "share"}
    day = [
        lines(f"Fig. 3.6: {name}", unit, pd.DataFrame(traffic[name], traffic["time"], dtype=float))
        for name, unit in units.items()
    ]
    day.append(
        lines(
            "Fig. 3.7: the daily pattern",
            "MB an hour",
            pd.DataFrame({"offered": traffic["offered_mb"]}, traffic["time"]),
        )
    )
    gains = [
        {
            "type": "bar",
            "name": method,
            "x": list(kpis),
            "y": [100 * np.mean(values) for values in kpis.values()],
        }
        | {"error_y": {"type": "data", "array": [100 * np.std(values) for values in kpis.values()]}}
        for method, kpis in own["gains_over_rule"].items()
    ]
    fronts = [
        {"name": method, "mode": "lines+markers"} | dict(zip("xy", np.array(sorted(points)).T, strict=True))
        for method, points in own["fronts"].items()
    ]
    rules = {name: own["table"][name] for name in ("none", "rule", "adaptive")}
    fronts.append(
        {
            "x": [row["t_min_mbps"]["mean"] for row in rules.values()],
            "y": [row["t_std_mbps"]["mean"] for row in rules.values()],
        }
        | {
            "text": list(rules),
            "mode": "markers+text",
            "textposition": "top center",
            "name": "rules",
            "marker": {"color": "black"},
        }
    )
    steps = pd.DataFrame(own["fine_tuning"]).rename(index=int)
    rivals = {
        method: volume for method, volume in own["final_on_choosing_seeds"].items() if method not in steps
    }
    counts = {"type": "bar", "x": list(own["non_dominated"]), "y": list(own["non_dominated"].values())}
    wins = {"type": "bar", "x": list(own["wins"]), "y": list(own["wins"].values())}
    return [
        "Table 3.3, in Mbit/s and counts a day.",
        table,
        "Table 3.4, with No LB as the reference point, and what training took.",
        volumes,
        day[:2],
        day[2:],
        [
            figure("Fig. 3.8: change from Rule LB, over preferences", gains, y="per cent"),
            figure("Fig. 3.9: Pareto fronts", fronts, "T_min (Mbit/s)", "T_std (Mbit/s)"),
        ],
        [
            figure("Fig. 3.10: non-dominated policies", [counts]),
            lines("Fig. 3.11: hypervolume", "", steps.assign(**rivals), "fine-tuning steps"),
            figure("Fig. 3.12: preferences won", [wins]),
        ],
        f"T_min in the busiest {check['duration']}, over {len(check['seeds'])} seeds. At tti the order "
        f"{'is the same' if check['held'] else 'is not the same'}.",
        pd.DataFrame({name: check[name] for name in ("flow", "tti")}).reset_index(names="method"),
    ]
