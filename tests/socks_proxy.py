"""A SOCKS5 proxy on the loopback interface, which relays every connection to one loopback port."""

import select
import socket
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer


class SocksProxy(ThreadingTCPServer):
    """`destinations` records the (host, port) that each client requested."""

    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _SocksRequestHandler)
        self.target_port = target_port
        self.destinations = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _SocksRequestHandler(StreamRequestHandler):
    def handle(self):
        _, method_count = self.rfile.read(2)
        self.rfile.read(method_count)
        self.wfile.write(b"\x05\x00")  # No authentication.
        self.rfile.read(4)  # Version, CONNECT, reserved, IPv4.
        host = socket.inet_ntoa(self.rfile.read(4))
        port = int.from_bytes(self.rfile.read(2))
        self.server.destinations.append((host, port))
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as upstream:
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))  # Success, bound to 0.0.0.0:0.
            peers = {self.connection: upstream, upstream: self.connection}
            while True:
                source = select.select(list(peers), [], [])[0][0]
                chunk = source.recv(65536)
                if not chunk:
                    return
                peers[source].sendall(chunk)
