"""A SOCKS5 proxy on loopback, which takes every connection to one port there."""

import select
import socket
import threading
from contextlib import contextmanager
from socketserver import BaseRequestHandler, ThreadingTCPServer

_BY_NAME = 3


@contextmanager
def socks_proxy(port: int, *, greeting: bytes = b"\x05\x00"):
    """Yields its URL, and a list of the hosts that it has been asked for."""
    hosts = []

    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            client = self.request
            client.recv(256)
            client.sendall(greeting)
            if not (asked := client.recv(512)):
                return
            hosts.append(asked[5:-2].decode() if asked[3] == _BY_NAME else "an address")
            with socket.create_connection(("127.0.0.1", port)) as target:
                client.sendall(b"\x05\x00\x00\x01" + bytes(6))
                other = {client: target, target: client}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[ready].sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"socks5://127.0.0.1:{server.server_address[1]}", hosts
        finally:
            server.shutdown()
