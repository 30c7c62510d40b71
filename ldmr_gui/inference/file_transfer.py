"""Resumable, checksum-verified download of one file over HTTP."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from threading import Event, Thread

import httpx2
from filelock import FileLock, Timeout

from ldmr_gui.utils.errors import describe_error
from ldmr_gui.utils.progress import Cancelled

CONNECT_TIMEOUT_SECONDS = 6.0
READ_TIMEOUT_SECONDS = 10.0
MAX_ATTEMPTS = 5  # Counts consecutive failures; an attempt that extends the partial file restarts the count.
INITIAL_BACKOFF_SECONDS = 1.0
MAX_RETRY_AFTER_SECONDS = 60.0
LOCK_POLL_SECONDS = 0.05

CONNECT_TIMEOUT_MESSAGE = "the connection timed out; check that this computer is online"


class TransferError(Exception):
    """A failure that an immediate retry would not fix."""


class TransientError(TransferError):
    """A failure to retry, no sooner than `retry_after_seconds`."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


def matches_checksum(path: Path, sha256: str) -> bool:
    """Return whether `path` is a file whose hexadecimal digest is `sha256`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def parse_retry_after(header: str) -> float:
    """Convert a Retry-After header, in seconds or as an HTTP date, to seconds. An invalid header gives 0."""
    if header.isdecimal():
        return float(header)
    try:
        retry_time = parsedate_to_datetime(header)
    except ValueError:
        return 0
    return max(0, (retry_time.replace(tzinfo=retry_time.tzinfo or UTC) - datetime.now(UTC)).total_seconds())


class FileTransfer(Thread):
    """Download `url` to `path`, by way of `<path>.part`, which persists so that a later transfer can resume it.

    `<path>.lock` serializes transfers to the same `path`. The thread is a daemon so that the caller can abandon it: a
    blocked DNS lookup has no timeout and cannot be interrupted.
    """

    def __init__(self, get_client: Callable[[], httpx2.Client], url: str, path: Path, size: int, sha256: str) -> None:
        super().__init__(daemon=True)
        self._get_client = get_client
        self._url = url
        self._path = path
        self._partial_path = path.with_name(f"{path.name}.part")
        self._size = size
        self._sha256 = sha256
        self._cancel_event = Event()
        self._connect_deadline = float("inf")
        self._has_response = False
        self._has_resumed = False
        self.is_complete = False
        self.status_message = ""  # The reason for the current wait, if any.
        self.error_message = ""

    def request_cancellation(self) -> None:
        """Stop at the next chunk, timeout or wait, and keep the partial file."""
        self._cancel_event.set()

    def get_downloaded_size(self) -> int:
        """Return the byte count on disk, including bytes that another process downloaded."""
        return self._size if self.is_complete else min(self._get_partial_size(), self._size)

    def enforce_connect_timeout(self) -> None:
        """Fail the transfer if its first connection is overdue. The caller polls this while the thread is blocked."""
        if time.monotonic() > self._connect_deadline:
            self.error_message = CONNECT_TIMEOUT_MESSAGE
            self.request_cancellation()

    def run(self) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._path.with_name(f"{self._path.name}.lock"))
            self._acquire_lock(lock)
            try:
                if not matches_checksum(self._path, self._sha256):
                    self._download_with_retries()
            finally:
                lock.release()
            self.is_complete = True
        except Cancelled:
            pass
        except (TransferError, OSError) as error:
            self.error_message = describe_error(error)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, ValueError) as error:
            self.error_message = f"the proxy or mirror URL is invalid ({describe_error(error)})"
        except httpx2.HTTPError as error:
            self.error_message = f"the request failed ({describe_error(error)})"

    def _acquire_lock(self, lock: FileLock) -> None:
        while True:
            with suppress(Timeout):
                lock.acquire(blocking=False)
                self.status_message = ""
                return
            self.status_message = "waiting for another download"
            self._sleep_unless_cancelled(LOCK_POLL_SECONDS)

    def _sleep_unless_cancelled(self, seconds: float) -> None:
        if self._cancel_event.wait(seconds):
            raise Cancelled

    def _get_partial_size(self) -> int:
        try:
            return self._partial_path.stat().st_size
        except OSError:
            return 0

    def _download_with_retries(self) -> None:
        # Only a new maximum counts as progress, or a server that ignores Range and always disconnects would be
        # retried forever.
        max_partial_size = self._get_partial_size()
        self._has_resumed = max_partial_size > 0
        failure_count = 0
        while True:
            try:
                if self._get_partial_size() < self._size:
                    self._request_remaining_bytes()
                self._install_partial_file()
                return
            except TransientError as error:
                partial_size = self._get_partial_size()
                failure_count = 1 if partial_size > max_partial_size else failure_count + 1
                max_partial_size = max(max_partial_size, partial_size)
                if failure_count >= MAX_ATTEMPTS:
                    raise TransferError(f"{error} ({failure_count} attempts)") from error
                if error.retry_after_seconds > MAX_RETRY_AFTER_SECONDS:
                    raise TransferError(f"{error}; retry in {error.retry_after_seconds:.0f} s") from error
                delay_seconds = max(error.retry_after_seconds, INITIAL_BACKOFF_SECONDS * 2 ** (failure_count - 1))
                self.status_message = f"retrying in {delay_seconds:.0f} s"
                self._sleep_unless_cancelled(delay_seconds)
                self.status_message = ""

    def _request_remaining_bytes(self) -> None:
        offset = self._get_partial_size()
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
        timeout = httpx2.Timeout(READ_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS)
        try:
            with self._get_client().stream(
                "GET", self._url, headers=headers, timeout=timeout, extensions={"trace": self._on_trace_event}
            ) as response:
                self._has_response = True
                self._validate_response(response, offset)
                self._write_body(response, offset if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            # Before the first response, these mean that the machine is offline or the proxy is misconfigured.
            error_type = TransientError if self._has_response else TransferError
            raise error_type(_format_connect_error(error)) from error
        except httpx2.TimeoutException as error:
            raise TransientError(f"the server sent no data for {READ_TIMEOUT_SECONDS:g} s") from error
        except (httpx2.NetworkError, httpx2.RemoteProtocolError) as error:
            raise TransientError(f"the connection was dropped ({describe_error(error)})") from error

    def _on_trace_event(self, event_name: str, _details: object) -> None:
        is_first_connect = event_name.endswith("connect_tcp.started") and not self._has_response
        self._connect_deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS if is_first_connect else float("inf")

    def _validate_response(self, response: httpx2.Response, offset: int) -> None:
        status_code = response.status_code
        headers = response.headers
        message = f"the server responded with HTTP {status_code} {response.reason_phrase}".rstrip()
        if status_code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or response.is_server_error:
            raise TransientError(message, parse_retry_after(headers.get("Retry-After", "")))
        if status_code == HTTPStatus.OK:
            # A captive portal's login page must not overwrite the partial file.
            has_wrong_size = headers.get("Content-Length", str(self._size)) != str(self._size)
            is_html = headers.get("Content-Type", "").startswith("text/html")
            if is_html or (has_wrong_size and "Content-Encoding" not in headers):
                raise TransferError(f"the response is not the expected file of {self._size} bytes")
        elif status_code in (HTTPStatus.PARTIAL_CONTENT, HTTPStatus.RANGE_NOT_SATISFIABLE):
            if not headers.get("Content-Range", "").startswith(f"bytes {offset}-"):
                self._partial_path.unlink(missing_ok=True)
                raise TransientError(f"the server did not return the range from byte {offset}")
        else:
            raise TransferError(message)

    def _write_body(self, response: httpx2.Response, offset: int) -> None:
        self._has_resumed = offset > 0
        with self._partial_path.open("ab" if offset else "wb") as file:
            for chunk in response.iter_bytes():
                file.write(chunk)
                file.flush()
                if self._cancel_event.is_set():
                    raise Cancelled
                if file.tell() > self._size:
                    break
            if file.tell() < self._size:
                raise TransientError(f"the response ended at byte {file.tell()} of {self._size}")
            os.fsync(file.fileno())

    def _install_partial_file(self) -> None:
        if matches_checksum(self._partial_path, self._sha256):
            self._partial_path.replace(self._path)
            return
        self._partial_path.unlink()
        # After a resume the corruption may be local, so a download from byte 0 can still succeed.
        error_type = TransientError if self._has_resumed else TransferError
        raise error_type("the file's SHA-256 checksum is incorrect, so it was deleted")


def _format_connect_error(error: httpx2.TransportError) -> str:
    match error:
        case httpx2.ProxyError():
            return f"the proxy refused the connection ({describe_error(error)})"
        case httpx2.ConnectTimeout():
            return CONNECT_TIMEOUT_MESSAGE
        case _:
            return f"the connection failed ({describe_error(error)}); check that this computer is online"
