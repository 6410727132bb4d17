"""`celltwin compare`: controllers or variants of a scenario, on the same seeds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.common.errors import InputError
from celltwin.common.times import MINUTE_MS
from celltwin.data.tidy import write_table
from celltwin.lab.output.console import progress
from celltwin.lab.output.fingerprints import files_read
from celltwin.lab.output.folders import output_folder, write_json
from celltwin.lab.parallel.choosing import open_workers
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.refusals import check_overwrite, refuse_keys
from celltwin.lab.runs.zooming import busiest, zoomed
from celltwin.lab.studies import statistics as stats
from celltwin.lab.studies.arms import Arm, Variant, idle_keys, is_file, make_arms, what_differs
from celltwin.lab.studies.by_cell import BY_CELL
from celltwin.lab.studies.comparison import Comparison
from celltwin.lab.studies.doubts import OF_CONTROLLED, Touch, doubts_about, fit_note
from celltwin.lab.studies.trial import (
    Score,
    Setup,
    carry_out,
    check_seed,
    prepare,
    seeds_from,
    trials_of,
    working_order,
)
from celltwin.twin.effects import controlled_note
from celltwin.twin.kpis import KPIS
from celltwin.twin.loader import Overrides, ScenarioSource, load_scenario, source_files
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.units import format_span

FORMAT, VERSION, FILE = "celltwin-comparison", 1, "comparison.json"
CONFIRM_MS = 10 * MINUTE_MS


def score_arms(
    arms: Sequence[Arm], seeds: Sequence[int], workers: Workers, label: str, **wanted: bool
) -> dict[str, list[Score]]:
    """`wanted` are `Trial`'s `detailed`, `by_cell` and `periods`."""
    return score_setups(prepare_arms(arms, workers), seeds, workers, label, **wanted)


def prepare_arms(arms: Sequence[Arm], workers: Workers) -> dict[str, Setup]:
    return {arm.name: prepare(arm.scenario, arm.controllers, workers) for arm in arms}


def score_setups(
    setups: Mapping[str, Setup], seeds: Sequence[int], workers: Workers, label: str, **wanted: bool
) -> dict[str, list[Score]]:
    trials = trials_of(list(setups.values()), seeds, **wanted)
    order = working_order(trials)
    with progress(label, len(trials)) as advance:
        done = dict(zip(order, workers.map(carry_out, [trials[n] for n in order], advance), strict=True))
    scores = [done[n] for n in range(len(trials))]
    return {name: scores[n * len(seeds) : (n + 1) * len(seeds)] for n, name in enumerate(setups)}


def runs_table(scores: Mapping[str, list[Score]], seeds: Sequence[int]) -> pd.DataFrame:
    rows = [
        {"arm": arm, "seed": seed, "twin": s.twin} | s.kpis
        for arm, own in scores.items()
        for seed, s in zip(seeds, own, strict=True)
    ]
    table = pd.DataFrame(rows)
    return table if table["twin"].any() else table.drop(columns="twin")


def _twins_of(first: pd.DataFrame, other: pd.DataFrame) -> Any:
    """Of each pair of these arms' runs. One of the arms may have none."""
    return np.maximum(first["twin"].to_numpy(), other["twin"].to_numpy()) if "twin" in first else 0


def differences(runs: pd.DataFrame) -> pd.DataFrame:
    (_, first), *others = runs.groupby("arm", sort=False)
    rows = []
    for arm, own in others:
        twins = _twins_of(first, own)
        for kpi in KPIS:
            a, b = first[kpi].to_numpy(), own[kpi].to_numpy()
            b = np.where(np.isclose(a, b, rtol=1e-12, atol=0), a, b)  # Sums in another order are no change.
            change = stats.interval(b - a, twins)
            before, after = (stats.interval(one, twins).mean for one in (a, b))
            rows.append(
                {"arm": arm, "kpi": kpi, "first": before, "mean": after, "difference": change.mean}
                | {"low": change.low, "high": change.high, "verdict": stats.verdict(change, kpi)}
                | {"seeds_saved": stats.seeds_saved(a, b, twins)}
                | (stats.Spread.of(b - a, twins).deviations() if np.any(twins) else {})
            )
    return pd.DataFrame(rows)


def scope_of(kpis: Iterable[str], arms: Sequence[Arm]) -> list[str]:
    """Names the controlled cells, if any of these KPIs is of them alone."""
    if OF_CONTROLLED.isdisjoint(kpis):
        return []
    return list(dict.fromkeys(controlled_note(resolve_scenario(arm.scenario)) for arm in arms))


def notes_on_fit(
    arms: Sequence[Arm],
    scores: Mapping[str, list[Score]],
    table: pd.DataFrame,
    kpi: str,
    tuned: Sequence[Touch] | None = None,
) -> list[str]:
    """What the verdicts on `kpi`, in this table of `differences`, must say of a calibration."""
    twins, first = (score.twin for own in scores.values() for score in own), arms[0]
    notes = fit_note(twins, has_twins=any(arm.scenario.fit.twins for arm in arms))
    for arm, verdict in zip(arms[1:], table.loc[table["kpi"] == kpi, "verdict"], strict=True):
        both, decided = (scores[first.name], scores[arm.name]), verdict != stats.CANNOT_TELL
        notes += doubts_about(first, arm, both, kpi, decided=decided, tuned=tuned)
    return notes


def compare(
    scenario: ScenarioSource,
    controllers: Sequence[str | Path] = (),
    *,
    variants: Sequence[Variant] = (),
    seeds: int | Sequence[int] = 10,
    seed: int | None = None,
    kpi: str | None = None,
    guards: Sequence[str] = (),
    confirm_tti: bool = False,
    trace: str | Path | None = None,
    overrides: Overrides = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    jobs: int | Workers | None = None,
    cluster: str | None = None,
) -> Comparison:
    """Sets each arm against the first. A variant is overrides, such as "demand.scale=1.4", or a file.

    `overrides`, `trace`, the seeds and `controllers` apply to every arm. `kpi` is the one that the verdict
    leads with and that the ranking at `tti` is by.
    """
    check_overwrite(out, overwrite)
    check_seed(seed, seeds, overrides)
    refuse_keys(overrides, idle_keys(controllers))
    arms = make_arms(
        scenario, controllers, variants, lambda one: load_scenario(one, overrides, seed=seed, trace=trace)
    )
    base, rails = arms[0].scenario, [stats.Guard.parse(text) for text in guards]
    numbers = seeds_from(base.seed, seeds, len(arms))
    kpi = stats.find_kpi(
        kpi or ("user_throughput_mbps" if variants or "hvft" in base.roles else "t_min_mbps")
    )
    for arm in arms if confirm_tti else ():
        if arm.scenario.fidelity != "flow" or arm.scenario.zoom_at_ms is not None:
            raise InputError(f'--confirm-tti repeats a flow comparison, and "{arm.name}" is at tti already.')
    inputs = [path for one in (scenario, *filter(is_file, variants)) for path in source_files(one)]
    inputs += [path for arm in arms for path in files_read(arm.scenario, arm.controllers)]
    with open_workers(jobs, cluster) as workers:
        setups = prepare_arms(arms, workers)
        with (
            output_folder(out, [FILE, BY_CELL], overwrite=overwrite, inputs=inputs)
            if out
            else nullcontext() as folder
        ):
            scores = score_setups(setups, numbers, workers, "Comparing", detailed=True)
            runs = runs_table(scores, numbers)
            table, by_arm = differences(runs), dict(list(runs.groupby("arm", sort=False)))
            first = by_arm.pop(arms[0].name)
            judged = [
                (name, rail.text, rail.judge(first[rail.kpi], own[rail.kpi], _twins_of(first, own)))
                for name, own in by_arm.items()
                for rail in rails
            ]
            result = Comparison(
                "",
                table,
                runs,
                pd.DataFrame(judged, columns=["arm", "guard", "verdict"]),
                what_differs(arms),
                None,
                Path(out) if out else None,
                scores,
                arms,
            )
            if confirm_tti:
                result.confirmation = confirm(
                    arms, numbers[:5], scores[arms[0].name][0].by_time, kpi, workers
                )
            result.verdict = _sentence(result, arms[0].name, kpi, len(numbers))
            caveats = dict.fromkeys(text for arm in arms for text in arm.scenario.caveats)
            notes = notes_on_fit(arms, scores, table, kpi)
            result.verdict = " ".join([result.verdict, *notes, *scope_of([kpi], arms), *caveats])
            if folder:
                _write(folder, result, arms, numbers, kpi)
    return result


def confirm(
    arms: Sequence[Arm],
    seeds: Sequence[int],
    by_time: pd.DataFrame,
    kpi: str,
    workers: Workers,
    span_ms: int = CONFIRM_MS,
) -> dict[str, Any]:
    """Scores the busiest stretch at both fidelities. Up to it, both run at `flow`."""
    start, duration_ms = by_time.index[0], min(arm.scenario.duration_ms for arm in arms)
    span_ms, skip_ms = min(span_ms, duration_ms), arms[0].scenario.output.skip_ms
    busiest_ms = (busiest([by_time.reset_index()], span_ms) - start) // pd.Timedelta(milliseconds=1)
    at_ms = min(skip_ms + busiest_ms, duration_ms - span_ms)
    means = {}
    for fidelity in ("flow", "tti"):
        close = [
            replace(arm, scenario=load_scenario(arm.scenario, zoomed(arm.scenario, at_ms, span_ms, fidelity)))
            for arm in arms
        ]
        runs = runs_table(score_arms(close, seeds, workers, f"Confirming at {fidelity}"), seeds)
        means[fidelity] = runs.groupby("arm", sort=False)[kpi].mean()
    ranks = [
        list(own.sort_values(ascending=KPIS[kpi].better < 0, kind="stable").index) for own in means.values()
    ]
    when = {"from": start + pd.Timedelta(milliseconds=at_ms - skip_ms), "duration": format_span(span_ms)}
    return (
        when
        | {"kpi": kpi, "seeds": list(seeds), "held": ranks[0] == ranks[1]}
        | {k: dict(v) for k, v in means.items()}
    )


def _sentence(result: Comparison, first: str, kpi: str, seeds: int) -> str:
    parts = []
    for row in result.differences[result.differences["kpi"] == kpi].to_dict("records"):
        if row["verdict"] == stats.NO_VERDICT:
            parts.append(f"{row['arm']} gets no verdict, since a run had every controlled cell off")
            continue
        says = "cannot be told from it" if row["verdict"] == stats.CANNOT_TELL else f"is {row['verdict']}"
        bounded = math.isfinite(row["low"])
        spread = f"; 95 % interval {row['low']:+.3g} to {row['high']:+.3g}" if bounded else ""
        parts.append(f"{row['arm']} {says} ({row['first']:.3g} to {row['mean']:.3g}{spread})")
    text = f'On {kpi}, against "{first}", over {seeds} seed{"s" * (seeds > 1)}: {"; ".join(parts)}.'
    text += f" Guard rails: {result.guard_verdict}." if result.guard_verdict else ""
    if result.confirmation:
        text += f" At tti the ranking {'held' if result.confirmation['held'] else 'did not hold'}."
    return text


def _write(folder: Path, result: Comparison, arms: Sequence[Arm], seeds: list[int], kpi: str) -> None:
    from celltwin.lab.reports.comparison import write_comparison_report

    content = {"format": FORMAT, "version": VERSION, "verdict": result.verdict, "kpi": kpi, "seeds": seeds}
    content |= {"arms": [arm.name for arm in arms], "differences": result.differences.to_dict("records")}
    content |= {"warnings": result.warnings, "what_differs": result.what_differs.to_dict("records")}
    content |= {"guards": result.guards.to_dict("records"), "guard_verdict": result.guard_verdict}
    write_json(
        folder / FILE, content | {"confirmation": result.confirmation, "runs": result.runs.to_dict("records")}
    )
    write_table(result.by_cell, folder / BY_CELL)
    write_comparison_report(folder, result)
