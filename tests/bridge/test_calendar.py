"""Periods, actions and users' processes share one calendar."""

from celltwin import lab
from celltwin.bridge import Controller, open_local


def test_the_order_within_a_millisecond(small):
    seen = []

    class Dimming(Controller):
        def act(self, observation):
            seen.append(("observe", observation.time_ms, observation.settings["tx_power_dbm"][0]))
            return {"tx_power_dbm": 30 + observation.step}

    def user(twin):
        while True:
            seen.append(("process", twin.now, twin.cells[0].settings["tx_power_dbm"]))
            yield twin.timeout(10_000)

    changes = {"duration": "15s", "roles.balancer.delay": "10s", "settings.tx_power_dbm": 40}
    lab.run(small, Dimming(), overrides=changes, setup=lambda twin: twin.process(user(twin)))
    assert seen == [("observe", 0, 40), ("process", 0, 40), ("process", 10_000, 40), ("observe", 10_000, 30)]


def test_a_restore_brings_back_the_actions_on_their_way(small):
    link = open_local(small, {"roles.balancer.delay": "15s"})
    link.step({"tx_power_dbm": 31})
    kept = link.snapshot()
    assert link.session.twin.peek() == 15_000
    for power_dbm in (32, 33):
        assert link.step({"tx_power_dbm": power_dbm}).settings["tx_power_dbm"][0] == 31
        assert link.step().settings["tx_power_dbm"][0] == power_dbm
        link.restore(kept)


def test_a_setup_that_resets_the_twin_keeps_its_controllers_and_rows(small):
    run = lab.run(small, Controller(), setup=lambda twin: twin.reset(5))
    assert run.cells["time"].nunique() == 24 and run.summary["seed"] == 5
