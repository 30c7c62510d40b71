"""A mock Hugging Face server on the loopback interface."""

import hashlib
import threading
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ldmr_gui.inference import download


@dataclass
class ResponseFault:
    """Overrides for one response. A header whose value is None is omitted."""

    status: int | None = None
    headers: dict = field(default_factory=dict)
    body_limit: int | None = None  # Disconnect after this many bytes.
    should_stall: bool = False  # At `body_limit`, wait for the server's `resume_event` instead of disconnecting.
    should_skip_response: bool = False


class MockHubServer(ThreadingHTTPServer):
    """Serves `files` through a redirect, as Hugging Face does. Each response consumes one of the file's `faults`."""

    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), _HubRequestHandler)
        self.files = {}
        self.faults = defaultdict(deque)
        self.supports_range = True
        self.requests = []
        self.headers = []
        self.range_headers = defaultdict(list)
        self.resume_event = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._monkeypatch = monkeypatch
        monkeypatch.setenv("HF_ENDPOINT", self.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def publish_models(self, **contents):
        """Serve the bytes given as `detector` and `network`, and patch their expected sizes and checksums."""
        for kind, content in contents.items():
            model = getattr(download, f"{kind.upper()}_FILE")
            patched_model = replace(model, size=len(content), sha256=hashlib.sha256(content).hexdigest())
            self._monkeypatch.setattr(download, f"{kind.upper()}_FILE", patched_model)
            self.files[model.name] = content

    def close(self):
        from huggingface_hub import close_session

        self.resume_event.set()
        self.shutdown()
        self.server_close()
        close_session()  # The session caches the proxy settings.


class _HubRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        file_name = self.path.rpartition("/")[2]
        hub.requests.append(self.path)
        hub.headers.append(str(self.headers))
        if file_name not in hub.files:
            self.send_error(404)
        elif "/resolve/" in self.path:
            self._send_headers(302, {"Location": f"/storage/{file_name}"})
        else:
            hub.range_headers[file_name].append(self.headers["Range"])
            fault = hub.faults[file_name].popleft() if hub.faults[file_name] else ResponseFault()
            if fault.status:
                self._send_headers(fault.status, fault.headers)
            elif not fault.should_skip_response:
                with suppress(ConnectionError):  # A canceled client disconnects.
                    self._send_file(hub.files[file_name], fault)

    def _send_file(self, content, fault):
        offset = 0
        headers = {}
        if self.server.supports_range and self.headers["Range"]:
            offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            headers["Content-Range"] = f"bytes {offset}-{len(content) - 1}/{len(content)}"
        body = content[offset:]
        self._send_headers(206 if offset else 200, headers | {"Content-Length": len(body)} | fault.headers)
        self.wfile.write(body[: fault.body_limit])
        if fault.should_stall:
            self.server.resume_event.wait()
            self.wfile.write(body[fault.body_limit :])

    def _send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *_):
        pass
