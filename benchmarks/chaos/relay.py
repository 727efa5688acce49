"""A TCP relay on loopback between the daemons and their broker, which can be made to fail."""

import socket
import threading
from contextlib import suppress
from typing import Literal, Self

Mode = Literal["open", "cut", "silent", "deaf"]


class Relay:
    """When cut it hangs up; when silent it swallows all; when deaf it swallows the answers."""

    def __init__(self, port: int, broker_port: int) -> None:
        self.address = f"127.0.0.1:{port}"
        self._broker_port = broker_port
        self._listener = socket.create_server(("127.0.0.1", port))
        self._sockets: set[socket.socket] = set()
        self._mode: Mode = "open"

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _hang_up(self._listener)
        self._listener.close()
        self.switch("cut")

    def switch(self, mode: Mode) -> None:
        """A stream that has lost bytes is of no use, so opening again hangs up on it."""
        doomed = list(self._sockets) if mode in ("cut", "open") else []
        for end in doomed:
            _hang_up(end)
        self._mode = mode

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket() as broker:
            if self._mode == "cut" or broker.connect_ex(("127.0.0.1", self._broker_port)):
                return
            self._sockets |= {client, broker}
            answers = threading.Thread(
                target=self._copy, args=[broker, client, "deaf"], daemon=True
            )
            answers.start()
            self._copy(client, broker, "silent")
            answers.join()
            self._sockets -= {client, broker}

    def _copy(self, origin: socket.socket, target: socket.socket, blind_in: Mode) -> None:
        spoiled = False
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := origin.recv(1 << 18):
                spoiled = spoiled or self._mode in ("silent", blind_in)
                if not spoiled:
                    target.sendall(data)
        _hang_up(origin)
        _hang_up(target)


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
