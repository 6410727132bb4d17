"""Tells a dead peer from a slow one.

A process that dies has its connections closed for it. A machine that vanishes closes nothing, so its
operating system is probed. That answers for a peer that is slow, or stopped in a debugger, too.
"""

import socket
import struct
import sys
from contextlib import suppress
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

_PROBES, _SILENT_MS, _ROUND_TRIP_MS = 3, 4000, 1000
_LINUX = sys.platform == "linux"
_OPENED = zmq.EVENT_CONNECTED | zmq.EVENT_ACCEPTED
_TCP_INFO = struct.Struct("3xB20xI16xI8xI")
"""Of Linux's tcp_info: probes, unacked, last_data_sent and last_ack_recv."""


class Watch:
    """Make it before the socket binds or connects, and call `check` at least once a second while waiting."""

    def __init__(self, watched: zmq.Socket[Any]) -> None:
        watched.tcp_keepalive, watched.tcp_keepalive_cnt = 1, _PROBES
        watched.tcp_keepalive_idle = watched.tcp_keepalive_intvl = 1
        # Keep-alive rests while data is on its way. On Linux this limit would also cut a peer that is only
        # not reading, so there `check` does its job.
        if not _LINUX:
            watched.tcp_maxrt = _SILENT_MS
        self.events = watched.get_monitor_socket(
            _OPENED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        )
        self.greeted = self.cut = False
        """Whether any handshake has succeeded, and whether any connection has ended."""
        self._watched, self._descriptors = watched, set[int]()

    def check(self) -> None:
        """Also ends each connection to a machine that has gone silent, as its peer's death would."""
        while self.events.poll(0):
            message = recv_monitor_message(self.events)
            if message["event"] & _OPENED:
                self._descriptors.add(int(message["value"]))
            elif message["event"] == zmq.EVENT_DISCONNECTED:
                self._descriptors.discard(int(message["value"]))
                self.cut = True
            else:
                self.greeted = True
        for descriptor in self._descriptors if _LINUX else ():
            # It may have closed just now, or be no TCP socket.
            with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as own:
                if _silent(own):
                    own.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._watched.disable_monitor()
        self.events.close(0)


def _silent(connection: socket.socket) -> bool:
    """A peer with a full window answers every probe, however rare they become. Only a lost one does not."""
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    probes, unacknowledged, sent_ms_ago, heard_ms_ago = _TCP_INFO.unpack(info)
    ignored = unacknowledged and _ROUND_TRIP_MS < sent_ms_ago <= heard_ms_ago - _ROUND_TRIP_MS
    return heard_ms_ago > _SILENT_MS and (probes >= _PROBES or ignored)
