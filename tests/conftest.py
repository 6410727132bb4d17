"""Fixtures for every area: the command line, a browser, and programs that may be missing."""

import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell starts a background job with SIGINT ignored, and children would inherit that. A handler they do not.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Carries out a command line in this process, in the test's own folder."""
    from celltwin.lab.cli import invoke

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        return Outcome(invoke([str(argument) for argument in arguments]), *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def celltwin_command():
    """The start of a command line that runs the program as a process of its own."""
    return [sys.executable, "-m", "celltwin.lab"]


@pytest.fixture(scope="session")
def need_program():
    """Finds the first of some programs. Without one the test skips, but in CI it fails."""

    def find(*names):
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{names[0]} is not installed")
        return path

    return find


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real traces beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture
def chromium(need_program, tmp_path_factory):
    """Opens a report, checks that every figure drew, and returns the page less its scripts."""
    browser = need_program("chromium", "chromium-browser", "google-chrome")

    def open_page(path):
        flags = (
            "--headless --no-sandbox --disable-gpu --disable-background-networking --enable-logging=stderr"
        )
        command = [browser, *flags.split(), f"--user-data-dir={tmp_path_factory.mktemp('browser')}"]
        command += ["--virtual-time-budget=20000", "--dump-dom", Path(path).resolve().as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True)
        assert not re.findall(r"CONSOLE.*(?:Uncaught|Error|Content Security Policy).*", done.stderr)
        page = re.sub(r"<script\b.*?</script>", "", done.stdout, flags=re.DOTALL)
        assert 'class="figure"' not in page, "a figure was not drawn"
        return page

    return open_page


@pytest.fixture(scope="session")
def small():
    """Three sectors on two bands, busy enough for every mechanism to act within two minutes."""
    group = {"offered_mbps": 0.8, "file_mb": 0.3, "camping": {"low": 0.6, "high": 0.4}}
    return {
        "duration": "2min",
        "fidelity": "flow",
        "network": {"sites": 1},
        "carriers": {
            "high": {"frequency_mhz": 2100, "bandwidth_mhz": 10},
            "low": {"frequency_mhz": 800, "bandwidth_mhz": 5},
        },
        "rrc": {"inactivity_timer": "2s"},
        "ues": {
            "still": group | {"per_sector": 10},
            "driving": group | {"count": 18, "movement": "random", "speed_mps": 12},
        },
        "roles": {"balancer": {"period": "10s"}},
    }


@pytest.fixture
def small_file(small, tmp_path):
    import tomli_w

    (tmp_path / "small.toml").write_text(tomli_w.dumps(small))
    return tmp_path / "small.toml"


@pytest.fixture
def spawn(celltwin_command, tmp_path):
    """Starts a command as a process of its own, and kills what is left when the test ends."""
    started = []

    def start(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
        started.append(subprocess.Popen([*celltwin_command, *map(str, arguments)], **pipes | options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def served(spawn, small_file):
    """Starts `celltwin serve` on a free port, and gives the process and its address."""

    def start(*arguments, scenario=small_file):
        process = spawn("serve", scenario, "--listen", "tcp://127.0.0.1:0", *arguments)
        line = process.stdout.readline()
        assert line.startswith("Listening on "), process.stderr.read()
        return process, line.split()[-1]

    return start
