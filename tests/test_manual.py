"""The manual's code runs, and its generated pages are current."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_generated_pages_are_current():
    for name, content in runpy.run_path(str(DOCS / "generate.py"))["pages"]().items():
        assert (DOCS / name).read_text("utf-8") == content, "run python docs/generate.py"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *DOCS.glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize(
    ("number", "says"),
    [
        (0, ["ppo.py:Agent is better"]),
        (1, ["Guard rails: pass", "The plan has", "cells sleep, by"]),
        (2, ["A3"]),
    ],
)
def test_a_tutorial_runs(tmp_path, number, says):
    folder = shutil.copytree(
        ROOT / "examples", tmp_path / "work", ignore=shutil.ignore_patterns("node_modules")
    )
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = blocks("tutorials.md", "sh")[number]
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0 and all(text in done.stdout for text in says), (
        done.stdout[-2000:] + done.stderr
    )


@pytest.mark.parametrize("page", ["scenarios.md", "runs.md", "controllers.md", "studies.md", "energy.md"])
def test_a_pages_python_and_toml_run(page, tmp_path, monkeypatch):
    from celltwin.twin import Twin

    monkeypatch.chdir(tmp_path)
    assert blocks(page, "python") or blocks(page, "toml")
    for code in blocks(page, "python"):
        exec(code, {})
    for text in blocks(page, "toml"):
        Path("page.toml").write_text(text)
        Twin("page.toml").run("1s")


def test_mo_gymnasiums_wrappers_work():
    info = runpy.run_path(str(ROOT / "examples" / "multi_objective.py"))["info"]
    assert info["episode"]["l"] == 24 and info["episode"]["r"].shape == (2,)
