"""What each interface adds to the simulation itself, beside a bare ZeroMQ round trip."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

from celltwin import lab
from celltwin.bridge import LOAD_BALANCING, connect
from celltwin.controllers.catalogue import make_controllers
from celltwin.lab.output.console import print_table
from celltwin.twin import Twin

TASK = "celltwin.bridge:LoadBalancing-v0"
# With a period of 1 ms the twin has next to nothing to do, so a step's time is the interface's.
IDLE = ["focus=controlled", "roles.balancer.period=1ms"]


def median_us(call, count=5000):
    times = []
    for number in range(count):
        began_s = time.perf_counter()
        call(number)
        times.append(time.perf_counter() - began_s)
    return 1e6 * statistics.median(times)


def seconds(call):
    began_s = time.perf_counter()
    call()
    return time.perf_counter() - began_s


def round_trips_us():
    serve = [sys.executable, "-m", "celltwin.lab", "serve", "macro-high", "--listen", "0"]
    with subprocess.Popen(
        [*serve, *(f"--set={one}" for one in IDLE)], stdout=subprocess.PIPE, text=True
    ) as twin:
        address = twin.stdout.readline().split()[-1]
        times_us = []
        for hello in (LOAD_BALANCING.hello(), {}):
            with connect(address, **hello) as link:
                times_us.append(median_us(lambda n: link.step({"a2_threshold_dbm": -110.0 - n % 2})))
        twin.kill()
    return times_us


def main():
    floor = subprocess.check_output([sys.executable, Path(__file__).with_name("peers") / "zmq_floor.py"])
    bare_us = json.loads(floor)["msgpack"]["median_us"]
    rows = [("bare ZeroMQ round trip, msgpack", f"{bare_us:.0f} µs")]
    for what, cost_us in zip(
        ("the thesis' task", "every counter and setting"), round_trips_us(), strict=True
    ):
        rows.append(
            (f"lock-step over ZeroMQ, {what}", f"{cost_us:.0f} µs, {cost_us / bare_us:.1f} times bare")
        )

    env, actions = gymnasium.make(TASK, overrides=IDLE), np.random.default_rng(0).uniform(-1, 1, (5000, 24))
    rows.append(("Gymnasium reset", f"{median_us(lambda n: env.reset(seed=n), 300):.0f} µs"))
    rows.append(("Gymnasium step, beyond simulating", f"{median_us(lambda n: env.step(actions[n])):.0f} µs"))
    for threads in (1, 2):
        envs = gymnasium.make_vec(TASK, 16, threads=threads, training_window="1min")
        envs.reset(seed=0)
        taken_s = seconds(
            lambda envs=envs: [envs.step(batch) for batch in actions[:4800].reshape(-1, 16, 24)]
        )
        rows.append(
            (f"vector environment, {threads} threads", f"{4800 / taken_s:,.0f} window steps a second")
        )
    lab.run("steering")
    for how, controller in (("in process", make_controllers("mlb")), ("over ZeroMQ", "mlb")):
        summary = lab.run("steering", controller, overrides={"duration": "10h"}).summary
        rows.append((f"steering with mlb, {how}", f"{7200 / summary['wall_s']:,.0f} steps a second"))

    twin = Twin("macro-high")
    twin.run("10min")
    kept = twin.snapshot()
    rows.append(
        (
            "snapshot and restore, 84 cells",
            f"{median_us(lambda _: (twin.snapshot(), twin.restore(kept)), 300):.0f} µs",
        )
    )
    with tempfile.TemporaryDirectory() as folder:
        rows.append(
            (
                "save and load, 84 cells",
                f"{seconds(lambda: (twin.save(f'{folder}/a'), Twin.load(f'{folder}/a'))):.2f} s",
            )
        )
    logs = {"output.events": True, "output.downloads": True}
    plain_s, logged_s = (
        seconds(lambda own=own: lab.run("macro-high", overrides={"duration": "3h"} | own))
        for own in ({}, logs)
    )
    rows.append(("event and download logs", f"{logged_s / plain_s:.2f} times the run"))
    print_table(["interface", "cost"], rows)


if __name__ == "__main__":
    main()
