"""A built wheel, used from another folder without the extras."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The editable install is hidden, and so are the extras. The other dependencies are this environment's.
SITE = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
sys.modules.update(dict.fromkeys(["torch", "sklearn", "moocore", "distributed", "dask"]))
"""


def test_the_declared_dependencies_are_those_that_are_imported():
    def named(text):
        return re.match(r"[\w-]+", text)[0].lower().replace("_", "-")

    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = settings["project"]["optional-dependencies"]
    declared = set(map(named, [*settings["project"]["dependencies"], *extras["learn"], *extras["cluster"]]))
    modules = {"plotly"}  # Reports take its JavaScript file, and never import it.
    for folder in settings["tool"]["setuptools"]["package-dir"].values():
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    modules |= {
                        (getattr(node, "module", None) or one.name).split(".")[0] for one in node.names
                    }
    providers = packages_distributions() | {"distributed": ["dask"]}
    assert {
        named(providers[name][0]) for name in modules - {*sys.stdlib_module_names, "celltwin"}
    } == declared


def test_a_wheel_runs_the_main_job_without_the_extras(tmp_path):
    source = shutil.copytree(
        ROOT,
        tmp_path / "source",
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "results", "build", "tests", "*.egg-info"),
    )
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)
    (site / "sitecustomize.py").write_text(SITE)
    # A file where the cache would go stops even root from writing beside the kernels.
    shutil.rmtree(site / "celltwin/twin/kernels/__pycache__")
    (site / "celltwin/twin/kernels/__pycache__").touch()
    environment = os.environ | {
        "PYTHONPATH": str(site),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "HOME": str(tmp_path),
    }

    def celltwin(*arguments):
        command = [sys.executable, "-m", "celltwin.lab", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    for scenario, controller in (("macro-high", "conditioned"), ("city-iot", "planner")):
        done = celltwin("run", scenario, "--controller", controller, "--set", "duration=1h")
        assert done.returncode == 0, done.stderr
        assert (tmp_path / "results" / scenario / "report.html").exists()
    assert list(tmp_path.rglob("loop.command*.nbi"))
    done = celltwin("train", "memo", "macro-high")
    assert done.returncode == 1 and "celltwin[learn]" in done.stderr and "Traceback" not in done.stderr


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # Files where the folders would go stop even root.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    (tmp_path / "kernels.py").write_text(
        "from celltwin.twin.kernels.compiler import entry\n"
        "@entry\ndef double(x):\n    return 2 * x\n"
        "@entry\ndef triple(x):\n    return 3 * x\n"
        "print(double(triple(7)))\n"
    )
    home = str(tmp_path / "home")
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    done = subprocess.run(
        [sys.executable, "kernels.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout == "42\n" and done.stderr.count("NUMBA_CACHE_DIR") == 1, done.stderr
