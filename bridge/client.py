"""A controller's link over ZeroMQ."""

import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import zmq
from zmq.utils.monitor import recv_monitor_message

from celltwin.bridge import protocol as p
from celltwin.bridge.link import Link, Network, Observation, Rows, Settings, plain_settings
from celltwin.bridge.sockets import endpoint, new_socket, use_key
from celltwin.data.errors import BridgeError, InputError

CONNECT_TIMEOUT_S = 15.0


def _release(context: zmq.Context[Any], *sockets: zmq.Socket[Any]) -> None:
    context.destroy(linger=0)


class SocketLink(Link):
    def __init__(
        self,
        address: str,
        hello: p.Hello,
        key: str | Path | None = None,
        timeout_s: float = CONNECT_TIMEOUT_S,
    ) -> None:
        self._address, self._connected = endpoint(address)[0], False
        self._latest: Observation | None = None
        self._ended: str | None = None
        self._context: zmq.Context[Any] = zmq.Context()
        self._socket = new_socket(self._context, zmq.DEALER, self._address)
        self._events = self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
        # Left to the garbage collector, a context can wait for ever on sockets that were collected with it.
        weakref.finalize(self, _release, self._context, self._socket, self._events)
        try:
            if key:
                use_key(self._socket, key, server=False)
            try:
                self._socket.connect(self._address)
            except zmq.ZMQError as error:
                raise InputError(f"Cannot connect to {address}: {error.strerror}.") from None
            self._give_up_s = time.monotonic() + timeout_s
            self.network = Network(self._ask(hello))
        except BaseException:
            self._context.destroy(linger=0)
            raise
        self._cells = len(self.network.cells)

    def _ask(self, request: p.Request | None) -> Any:
        if self._ended:
            raise BridgeError(self._ended)
        if request:
            self._socket.send(p.encode(request))
        while True:
            try:
                reply = p.decode_reply(self._socket.recv())
            except zmq.Again:
                self._check_twin()
                continue
            if isinstance(reply, p.Error):
                raise InputError(reply.message)
            if isinstance(reply, p.End):
                self._ended = f"The twin has ended: {reply.reason}"
                raise BridgeError(self._ended)
            if not isinstance(reply, p.Waiting):
                return reply

    def _check_twin(self) -> None:
        while self._events.poll(0):
            if recv_monitor_message(self._events)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._connected = True
            elif self._connected:
                self._ended = f"The twin at {self._address} has gone."
            else:
                self._ended = (
                    f"The twin at {self._address} refused the connection. Check --key on both sides."
                )
        if not self._connected and not self._ended and time.monotonic() > self._give_up_s:
            self._ended = f"No twin answers at {self._address}. Start one with: celltwin serve SCENARIO"
        if self._ended and not self._socket.poll(0):
            raise BridgeError(self._ended)

    def _observation(self, request: p.Request | None) -> Observation:
        reply, network = self._ask(request), self.network
        values = np.array([*reply.counters.values(), *reply.settings.values()], float).reshape(
            -1, self._cells
        )
        counters = Rows(network.counters, values[: len(reply.counters)])
        settings = Rows(network.settings, values[len(reply.counters) :])
        self._latest = Observation(
            network,
            reply.seed,
            reply.step,
            reply.time_ms,
            reply.last,
            counters,
            settings,
            reply.ues,
            reply.handovers,
        )
        return self._latest

    def observe(self) -> Observation:
        return self._latest or self._observation(None)

    def step(self, settings: Settings = None, handovers: Mapping[str, str] | None = None) -> Observation:
        latest = self.observe()
        if self.network.welcome.role == p.OBSERVER:
            return self._observation(None)
        if isinstance(settings, np.ndarray):
            if settings.shape != latest.settings.array.shape or not np.isfinite(settings).all():
                raise InputError(
                    f"An array of settings must be finite, with the shape {latest.settings.array.shape}."
                )
            plain = dict(zip(self.network.settings, settings.tolist(), strict=True))
        else:
            plain = plain_settings(settings) if settings else {}
        return self._observation(p.Action(latest.step, plain, dict(handovers) if handovers else {}))

    def reset(self, seed: int | None = None) -> Observation:
        self.observe()
        observer = self.network.welcome.role == p.OBSERVER
        return self._observation(None if observer else p.Reset(seed if seed is None else int(seed)))

    def snapshot(self) -> int:
        self.observe()
        return self._ask(p.Snapshot()).snapshot

    def restore(self, snapshot: int) -> Observation:
        return self._observation(p.Restore(snapshot))

    def forget(self, snapshot: int) -> None:
        self._ask(p.Forget(snapshot))

    def close(self) -> None:
        if not self._context.closed:
            with suppress(zmq.Again):
                self._socket.send(p.encode(p.Bye()), zmq.NOBLOCK)
            self._context.destroy(linger=0 if self._ended else 200)

    def __exit__(self, *error: object) -> None:
        # Leaving without a goodbye tells the twin that this controller failed.
        if error[0] is None:
            self.close()
        self._context.destroy(linger=0)


def connect(address: str, *, key: str | Path | None = None, **hello: Any) -> SocketLink:
    """A link to a served twin. `hello` takes the fields of that message, such as `role`."""
    return SocketLink(address, p.Hello(p.VERSION, **hello), key)
