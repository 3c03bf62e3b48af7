"""A TCP proxy that records each request, and can hold one at a gate."""

import re
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Self

PATIENCE_SECONDS = 120

Fate = Literal["pass", "cut"] | bytes
"""What becomes of a held message. `cut` closes the connection instead, and bytes go to the client before closing."""

FORBIDDEN = b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class Gate:
    """Holds the first request that matches before the server sees it, or else the reply to it."""

    def __init__(self, matches: Callable[[bytes], object], holds_reply: bool) -> None:
        self.matches = matches
        self.holds_reply = holds_reply
        self.reached = threading.Event()
        self._opened = threading.Event()
        self._fate: Fate = "cut"

    def open(self, fate: Fate = "pass") -> None:
        """Decides the message's fate, whether or not it has arrived."""
        if not self._opened.is_set():
            self._fate = fate
            self._opened.set()

    def hold(self) -> Fate:
        """Waits for `open`."""
        self.reached.set()
        self._opened.wait(PATIENCE_SECONDS)
        return self._fate


class Proxy:
    """Forwards a loopback port to a server. A request is all that a client sends between two replies, so each is one
    round trip."""

    def __init__(self, host: str, port: int) -> None:
        self.requests: list[bytes] = []
        self.refusing = False
        """While true, new connections are closed at once."""
        self._server = (host, port)
        self._gates: list[Gate] = []
        self._waiting: list[Gate] = []
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port: int = self._listener.getsockname()[1]

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for gate in self._gates:
            gate.open("cut")
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def gate(self, matches: bytes | Callable[[bytes], object], holds_reply: bool = False) -> Gate:
        """Adds a gate, for a regular expression or a test. No request is held by more than one."""
        gate = Gate(re.compile(matches, re.DOTALL).search if isinstance(matches, bytes) else matches, holds_reply)
        with self._lock:
            self._gates.append(gate)
            self._waiting.append(gate)
        return gate

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not self.refusing:
                self._relay(client, server)

    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        answered = True
        gate = None
        while True:
            sender = select.select([client, server], [], [])[0][0]
            data = sender.recv(1 << 20)
            if not data:
                return
            if sender is client and answered:
                gate = self._record(data)
            answered = sender is server
            if gate and gate.holds_reply == answered:
                fate, gate = gate.hold(), None
                if isinstance(fate, bytes):
                    client.sendall(fate)
                if fate != "pass":
                    return
            (client if answered else server).sendall(data)

    def _record(self, request: bytes) -> Gate | None:
        with self._lock:
            self.requests.append(request)
            gate = next((gate for gate in self._waiting if gate.matches(request)), None)
            if gate:
                self._waiting.remove(gate)
        return gate
