"""A twin that waits for outside controllers, and a controller that joins one."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from celltwin.bridge.client import SocketLink
from celltwin.bridge.controller import Controller, drive, hello_of
from celltwin.bridge.protocol import SLEEP
from celltwin.bridge.server import Left, Server
from celltwin.common.errors import InputError, nearest_choice
from celltwin.controllers.catalogue import make_controllers

if TYPE_CHECKING:
    from celltwin.lab.runs.results import Run
    from celltwin.twin.loader import Overrides, ScenarioSource

DEFAULT_ADDRESS = "tcp://127.0.0.1:5555"


def serve(
    scenario: "ScenarioSource",
    listen: str = DEFAULT_ADDRESS,
    *,
    episodes: int | None = None,
    roles: Sequence[str] | None = None,
    controllers: int = 1,
    key: str | Path | None = None,
    out: str | Path | None = None,
    seed: int | None = None,
    trace: str | Path | None = None,
    overrides: "Overrides" = None,
    overwrite: bool = False,
    on_listen: Callable[[str], object] = lambda address: print(f"Listening on {address}", flush=True),
    on_episode: "Callable[[Run], object]" = lambda run: None,
) -> "list[Run]":
    """Plays `episodes`, or until interrupted. Each starts once `roles` and enough `controllers` are seated.

    With one episode the results go in `out`, and otherwise in its folders episode-1, episode-2, ...
    """
    from celltwin.lab.refusals import check_overwrite, refuse_keys, require_setup
    from celltwin.twin.loader import load_scenario, source_files
    from celltwin.twin.resolved import resolve_scenario

    _check_counts(episodes=episodes, controllers=controllers)
    check_overwrite(out, overwrite)
    refuse_keys(overrides, {"controllers": "serve starts none, and waits for those that attach"})
    loaded = load_scenario(scenario, overrides, seed=seed, trace=trace)
    require_setup(loaded)
    known = resolve_scenario(loaded).roles
    needed = set(roles or (name for name, role in known.items() if role.required))
    for role in needed - {*known, SLEEP}:
        raise InputError(f"The scenario has no role {role!r}. {nearest_choice(role, known)}")
    with ExitStack() as stack:
        server = stack.enter_context(Server(listen, key=key))
        from celltwin.lab.output.fingerprints import files_read
        from celltwin.lab.output.folders import Folder
        from celltwin.lab.runs.episode import Episode
        from celltwin.lab.runs.results import ACTIONS_FILE, RUN_FILES
        from celltwin.lab.runs.simulation import Simulation

        simulation, server.episodes = Simulation(loaded, server=server), episodes
        session = simulation.session
        folder = None
        if out:
            writes = [*RUN_FILES, *(f"episode-#/{name}" for name in RUN_FILES)]
            inputs = [*source_files(scenario), *files_read(loaded), *([key] if key else [])]
            folder = stack.enter_context(Folder(out, writes, overwrite=overwrite, inputs=inputs))
        on_listen(server.address)
        played, finished = 0, list[Episode]()
        while True:
            server.gather(
                lambda: (
                    needed <= {s.role for s in session.controllers}
                    and len(session.controllers) >= controllers
                )
            )
            names = [seat.name for seat in session.controllers]
            subfolder = "" if episodes == 1 else f"episode-{played + 1}"
            episode = Episode(simulation, folder, names, {"controllers": [ACTIONS_FILE]}, subfolder)
            try:
                with episode.recording(
                    report=episodes == 1, label="Simulating" if episodes == 1 else None
                ) as tick:
                    simulation.play(tick)
            except Left:
                # A trainer that closes its environment is done, not dead, unless episodes were promised.
                if episodes:
                    raise
                server.abandon()
                continue
            played += 1
            finished.append(episode)
            # Without a count only Ctrl-C ends it, so there the first whole episode replaces earlier results.
            if folder and episodes in (played, None):
                for one in finished:
                    one.settle()
                folder.land()
            on_episode(episode.run)
            if played == episodes:
                return [one.run for one in finished]
            if not episodes:
                finished.clear()
            server.await_next_episode()


def _check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise InputError(f"{name} must be 1 or more, not {count}.")


def attach(
    controller: str | Path | Controller,
    connect: str = DEFAULT_ADDRESS,
    *,
    episodes: int | None = None,
    role: str | None = None,
    cells: Sequence[str] | None = None,
    key: str | Path | None = None,
) -> None:
    """Plays `episodes` against a served twin: by default as many as it serves, or one if it has no count."""
    _check_counts(episodes=episodes)

    def play(one: Controller) -> None:
        one.role, one.cells = role or one.role, cells or one.cells
        with SocketLink(connect, hello_of(one), key) as link:
            drive(one, link, episodes or link.network.welcome.episodes or 1)

    first, *others = (
        [controller]
        if isinstance(controller, Controller)
        else make_controllers(str(controller)) or [Controller()]
    )
    with ThreadPoolExecutor() as pool:
        beside = pool.map(play, others)
        play(first)
        list(beside)
