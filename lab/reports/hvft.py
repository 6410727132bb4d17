"""The report of `celltwin reproduce hvft`."""

from pathlib import Path
from typing import Any

import pandas as pd

from celltwin.lab.reports.figures import figure, lines, plus_minus, thinned
from celltwin.lab.reports.page import Section, write_report


def write_hvft_report(folder: Path, results: dict[str, Any]) -> None:
    paper, share, curves = results["paper_figures"], results["share_of_oracle"], results["curves"]
    lead = (
        f"On {results['days']['test']} test days, "
        f"the planner earns {share['planner']:.0%} of the oracle's reward, "
        f"DDPG {share['ddpg']:.0%} and MPC {share['mpc']:.0%}. "
        f"DDPG adds {results['median_gain']['ddpg']:.1%} to the volume."
    )
    rows = {
        "Throughput forest, median error": (results["forest"]["median_error"], "forest_median_error"),
        "Throughput forest, RMSE in Mbit/s": (results["forest"]["rmse_mbps"], "forest_rmse_mbps"),
        "LSTM over 7 minutes, median error": (
            results["forecasts"]["C7"]["lstm"]["median_error"],
            "lstm_median_error",
        ),
        "Added volume at alpha = 2, median day": (results["median_gain"]["ddpg"], "median_gain"),
        "alpha = 2 against 1, Wilcoxon's p": (results["wilcoxon_p"], "wilcoxon_p"),
        "DDPG's volume over the heuristic's": (results["volume_over_heuristic"], "volume_over_heuristic"),
        "DDPG's share of the oracle's reward": (share["ddpg"], "ddpg_share"),
        "MPC's share of the oracle's reward": (share["mpc"], "mpc_share"),
    }
    claims = pd.DataFrame(
        [(name, ours, paper[key]) for name, (ours, key) in rows.items()], columns=["claim", "here", "paper"]
    )
    forecasts = pd.DataFrame(
        {"forecast": name}
        | {f"{who}, {kind}": value for who, errors in own.items() for kind, value in errors.items()}
        for name, own in results["forecasts"].items()
    )

    def by_hour(title: str, unit: str, name: str, points: int) -> dict[str, Any]:
        return lines(
            title,
            unit,
            thinned(pd.DataFrame(curves[name], dtype=float).rename(lambda m: m / 60), points),
            "hour",
        )

    boxes = [
        {"type": "box", "name": alpha, "x": [part for part, own in parts.items() for _ in own]}
        | {"y": [100 * gain for own in parts.values() for gain in own]}
        for alpha, parts in results["gains"].items()
    ]
    grid = {"x": list(results["grid"]), "y": list(results["grid"].values())}
    shares = {name: 100 * value for name, value in sorted(share.items(), key=lambda pair: -pair[1])}
    bars = {"type": "bar", "x": list(shares), "y": list(shares.values())}
    figures = [
        [
            by_hour("Fig. 1: congestion", "active UEs", "patterns", 144),
            by_hour("Fig. 2: IoT pulses in the twin", "active UEs", "experiment", 144),
        ],
        figure("Fig. 3: volume that DDPG adds, by day", boxes, y="per cent", boxmode="group"),
        [
            by_hour("Fig. 4: throughput on a test day", "Mbit/s", "control", 288),
            by_hour("Fig. 4: its IoT rate", "share", "rate", 288),
        ],
        [
            figure("Fig. 5a: the oracle's grid", [grid], "offsets x rates", "reward"),
            figure("Fig. 5b: share of the oracle's reward", [bars], y="per cent", yaxis={"range": [0, 105]}),
        ],
    ]
    table = pd.DataFrame(
        {"share of oracle": share, "median added volume": results["median_gain"]}
    ).reset_index(names="controller")
    sections = [Section("The paper's claims", [claims, forecasts]), Section("Its figures", [*figures, table])]
    if loop := results.get("closed_loop"):
        sections.append(Section("Inside the twin", _loop(loop)))
    write_report(folder, "IoT scheduling, beside Chinchali et al. (2018)", lead, sections)


def _loop(loop: dict[str, Any]) -> list[Any]:
    usual, leftover = loop["planner"], loop["points"]["leftover priority"][0]
    text = (
        f"Over {loop['days']} unseen days, "
        f"the planner adds {usual['added']['mean']:.0%} to the volume and costs other "
        f"users {usual['harm']['mean']:.1%} of their throughput. "
        "Giving IoT only leftover resource blocks adds "
        f"{leftover['added']['mean']:.0%} and costs {leftover['harm']['mean']:.1%}. "
        "Harm is within the focused sector."
    )
    data = [
        {
            "name": family,
            "x": [100 * p["harm"]["mean"] for p in own],
            "y": [100 * p["added"]["mean"] for p in own],
        }
        | {
            "mode": "lines+markers",
            "marker": {"size": 9, "symbol": n % 6},
            "text": [p["options"] for p in own],
        }
        for n, (family, own) in enumerate(loop["points"].items())
        if own[0]["added"]["mean"]
    ]
    table = pd.DataFrame(
        {
            "controller": family,
            "options": p["options"],
            "added": plus_minus(p["added"]),
            "harm": plus_minus(p["harm"]),
        }
        | {"t_min_mbps": p["t_min_mbps"]}
        for family, own in loop["points"].items()
        for p in own
    )
    return [
        text,
        figure("Volume against harm", data, "throughput lost (%)", "volume added (%)", height=460),
        table,
    ]
