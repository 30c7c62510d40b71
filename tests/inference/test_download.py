import os
import random
import socket
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from hub import ResponseFault
from socks_proxy import SocksProxy

from ldmr_gui import InputError, Models
from ldmr_gui.cli.main import main
from ldmr_gui.inference import download, file_transfer
from ldmr_gui.inference.download import (
    DETECTOR_FILE,
    NETWORK_FILE,
    download_models,
    find_downloaded_detector,
    find_downloaded_network,
)
from ldmr_gui.inference.file_transfer import MAX_ATTEMPTS, FileTransfer, parse_retry_after
from ldmr_gui.utils.paths import get_data_directory
from ldmr_gui.utils.progress import Cancelled, Progress

DETECTOR_CONTENT = b"detector"
NETWORK_CONTENT = random.Random(0).randbytes(4_000_000)


class CallbackProgress(Progress):
    def __init__(self, callback):
        self.report_step = callback


@pytest.fixture
def hub(model_hub):
    model_hub.publish_models(detector=DETECTOR_CONTENT, network=NETWORK_CONTENT)
    return model_hub


@pytest.fixture
def retry_delays(monkeypatch):
    """Record each backoff delay instead of waiting."""
    delays = []
    monkeypatch.setattr(FileTransfer, "_sleep_unless_cancelled", lambda _, seconds: delays.append(seconds))
    return delays


@pytest.fixture
def no_proxy_variables(hub, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def list_data_files():
    return {path.name for path in get_data_directory().glob("*") if path.suffix != ".lock"}


def get_partial_path():
    return get_data_directory() / f"{NETWORK_FILE.name}.part"


def write_partial_file(content):
    get_data_directory().mkdir(parents=True, exist_ok=True)
    get_partial_path().write_bytes(content)


def assert_models_installed():
    assert list_data_files() == {DETECTOR_FILE.name, NETWORK_FILE.name}
    assert DETECTOR_FILE.path.read_bytes() == DETECTOR_CONTENT
    assert NETWORK_FILE.path.read_bytes() == NETWORK_CONTENT


def join_transfers():
    for thread in threading.enumerate():
        if isinstance(thread, FileTransfer):
            thread.join()


def test_command_downloads_pinned_revisions(hub, capsys):
    assert (find_downloaded_detector(), find_downloaded_network()) == (None, None)
    assert main(["download-model"]) == 0
    assert str(get_data_directory()) in capsys.readouterr().out
    assert (find_downloaded_detector(), find_downloaded_network()) == (DETECTOR_FILE.path, NETWORK_FILE.path)
    assert_models_installed()
    assert {path for path in hub.requests if "/resolve/" in path} == {
        f"/opencv/face_detection_yunet/resolve/3cc26e7f1014a5ee5d74a42acee58bafc9d0a310/{DETECTOR_FILE.name}",
        f"/opencv/face_recognition_sface/resolve/3d7082438a6e4551e840c9b2bb60b71e8da4b524/{NETWORK_FILE.name}",
    }


def test_only_corrupt_model_is_downloaded_again(hub):
    download_models().write_bytes(b"corrupt")
    hub.requests.clear()
    download_models()
    assert_models_installed()
    assert {path.rpartition("/")[2] for path in hub.requests} == {DETECTOR_FILE.name}


@pytest.mark.parametrize(
    ("failing", "other"), [(DETECTOR_FILE, NETWORK_FILE), (NETWORK_FILE, DETECTOR_FILE)], ids=["detector", "network"]
)
@pytest.mark.parametrize("cause", ["403", "404", "checksum", "not the expected file"])
def test_permanent_failure_is_not_retried_and_keeps_other_model(hub, failing, other, cause):
    if cause.isdecimal():
        hub.faults[failing.name].append(ResponseFault(status=int(cause)))
    else:
        hub.files[failing.name] = hub.files[failing.name][::-1] if cause == "checksum" else b"<html>Log in</html>"
    with pytest.raises(InputError, match=f"{failing.title} could not be .*{cause}.*{other.title} is installed"):
        download_models()
    assert list_data_files() == {other.name}
    assert len(hub.range_headers[failing.name]) == 1


def test_transient_failures_are_retried_with_exponential_backoff(hub, retry_delays):
    hub.faults[NETWORK_FILE.name] += [
        ResponseFault(status=429),
        ResponseFault(status=500),
        ResponseFault(should_skip_response=True),
        ResponseFault(status=503),
    ]
    download_models()
    assert_models_installed()
    assert retry_delays == [1, 2, 4, 8]


def test_retries_stop_at_max_attempts(hub, retry_delays):
    hub.faults[NETWORK_FILE.name] += [ResponseFault(status=503)] * MAX_ATTEMPTS
    with pytest.raises(InputError, match=f"HTTP 503.*{MAX_ATTEMPTS} attempts"):
        download_models()
    assert len(hub.range_headers[NETWORK_FILE.name]) == MAX_ATTEMPTS


def test_retry_after_sets_delay(hub, retry_delays):
    hub.faults[NETWORK_FILE.name].append(ResponseFault(status=429, headers={"Retry-After": "60"}))
    download_models()
    assert retry_delays == [60]


def test_retry_after_above_limit_fails_without_waiting(hub, retry_delays):
    hub.faults[NETWORK_FILE.name].append(ResponseFault(status=429, headers={"Retry-After": "61"}))
    with pytest.raises(InputError, match=r"HTTP 429.*retry in 61 s"):
        download_models()
    assert retry_delays == []


def test_parse_retry_after_accepts_http_date(monkeypatch):
    current_time = datetime(2030, 1, 1, tzinfo=UTC)
    monkeypatch.setattr(file_transfer, "datetime", type("FrozenDatetime", (), {"now": lambda _: current_time}))
    assert parse_retry_after(format_datetime(current_time + timedelta(seconds=30), usegmt=True)) == 30


@pytest.mark.parametrize("header", ["", "soon", "-5", "nan", "Sun Nov  6 08:49:37 1994"])
def test_parse_retry_after_returns_zero_for_invalid_or_past_value(header):
    assert parse_retry_after(header) == 0


@pytest.mark.parametrize("headers", [{}, {"Content-Length": None}], ids=["with-length", "without-length"])
def test_download_resumes_after_dropped_connections_while_advancing(hub, retry_delays, headers):
    hub.faults[NETWORK_FILE.name] += [ResponseFault(body_limit=1000, headers=headers)] * (MAX_ATTEMPTS + 1)
    download_models()
    assert_models_installed()
    expected_ranges = [f"bytes={1000 * index}-" for index in range(1, MAX_ATTEMPTS + 2)]
    assert hub.range_headers[NETWORK_FILE.name] == [None, *expected_ranges]


def test_download_resumes_after_stall(hub, retry_delays, monkeypatch):
    monkeypatch.setattr(file_transfer, "READ_TIMEOUT_SECONDS", 1.5)
    hub.faults[NETWORK_FILE.name].append(ResponseFault(body_limit=1000, should_stall=True))
    download_models()
    assert_models_installed()
    assert hub.range_headers[NETWORK_FILE.name] == [None, "bytes=1000-"]


def test_download_overwrites_partial_file_if_range_is_ignored(hub):
    hub.supports_range = False
    write_partial_file(NETWORK_CONTENT[:1000])
    download_models()
    assert_models_installed()
    assert hub.range_headers[NETWORK_FILE.name] == ["bytes=1000-"]


def test_download_stops_at_max_attempts_if_range_is_ignored(hub, retry_delays):
    hub.supports_range = False
    hub.faults[NETWORK_FILE.name] += [ResponseFault(body_limit=1000)] * MAX_ATTEMPTS
    with pytest.raises(InputError, match=f"connection was dropped.*{MAX_ATTEMPTS} attempts"):
        download_models()


@pytest.mark.parametrize("fault", [ResponseFault(status=416), ResponseFault(headers={"Content-Range": "bytes 5-9/10"})])
def test_download_restarts_after_rejected_or_incorrect_range(hub, retry_delays, fault):
    write_partial_file(NETWORK_CONTENT[:1000])
    hub.faults[NETWORK_FILE.name].append(fault)
    download_models()
    assert_models_installed()
    assert hub.range_headers[NETWORK_FILE.name] == ["bytes=1000-", None]


@pytest.mark.parametrize(
    ("partial_size", "expected_ranges"), [(1000, ["bytes=1000-", None]), (4_000_000, [None]), (4_000_001, [None])]
)
def test_corrupt_partial_file_restarts_download(hub, retry_delays, partial_size, expected_ranges):
    write_partial_file(bytes(partial_size))
    download_models()
    assert_models_installed()
    assert hub.range_headers[NETWORK_FILE.name] == expected_ranges


def test_complete_partial_file_is_installed_without_request(hub):
    write_partial_file(NETWORK_CONTENT)
    download_models()
    assert_models_installed()
    assert hub.range_headers[NETWORK_FILE.name] == []


def test_login_page_does_not_overwrite_partial_file(hub):
    write_partial_file(NETWORK_CONTENT[:1000])
    hub.faults[NETWORK_FILE.name].append(ResponseFault(status=200, headers={"Content-Type": "text/html"}))
    with pytest.raises(InputError, match="not the expected file"):
        download_models()
    assert get_partial_path().read_bytes() == NETWORK_CONTENT[:1000]


def test_download_resumes_after_cancellation(hub):
    def cancel_at_two_megabytes(done, total, message):
        if (done, total) == (2, 4):
            raise Cancelled

    hub.faults[NETWORK_FILE.name].append(ResponseFault(body_limit=2_000_000, should_stall=True))
    with pytest.raises(Cancelled):
        download_models(CallbackProgress(cancel_at_two_megabytes))
    hub.resume_event.set()
    join_transfers()
    assert not NETWORK_FILE.path.exists()
    partial_size = get_partial_path().stat().st_size

    download_models()
    assert_models_installed()
    assert hub.range_headers[NETWORK_FILE.name] == [None, f"bytes={partial_size}-"]


def test_cancel_during_backoff_sends_no_further_request(hub):
    def cancel_during_backoff(done, total, message):
        if "retrying in 60 s" in message:
            raise Cancelled

    hub.faults[NETWORK_FILE.name].append(ResponseFault(status=429, headers={"Retry-After": "60"}))
    with pytest.raises(Cancelled):
        download_models(CallbackProgress(cancel_during_backoff))
    join_transfers()
    assert hub.range_headers[NETWORK_FILE.name] == [None]


@pytest.mark.parametrize(("is_killed", "expected_ranges"), [(False, [None]), (True, [None, "bytes=2000000-"])])
def test_second_process_waits_then_reuses_or_resumes_download(hub, is_killed, expected_ranges):
    script = f"""
import sys
from pathlib import Path
import httpx2
from ldmr_gui.inference.file_transfer import FileTransfer
transfer = FileTransfer(httpx2.Client, sys.argv[1], Path(sys.argv[2]), 4_000_000, {download.NETWORK_FILE.sha256!r})
transfer.start()
while transfer.is_alive() and transfer.get_downloaded_size() < 2_000_000:
    transfer.join(0.01)
print("stalled", flush=True)
transfer.join()
"""

    def release_first_process(done, total, message):
        if "waiting for another download" in message:
            if is_killed:
                process.kill()
            else:
                hub.resume_event.set()

    hub.faults[NETWORK_FILE.name].append(ResponseFault(body_limit=2_000_000, should_stall=True))
    command = [sys.executable, "-c", script, f"{hub.url}/storage/{NETWORK_FILE.name}", NETWORK_FILE.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "stalled\n"
        download_models(CallbackProgress(release_first_process))
    assert_models_installed()
    assert hub.range_headers[NETWORK_FILE.name] == expected_ranges


def test_offline_machine_fails_without_retry(hub, retry_delays, monkeypatch):
    def fail_lookup(*_, **__):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", fail_lookup)
    with pytest.raises(InputError, match=r"face models could not be downloaded.*name resolution.*online"):
        download_models()
    assert retry_delays == []


def test_download_times_out_on_blocked_dns_lookup(hub, monkeypatch):
    def block_lookup(*_, **__):
        hub.resume_event.wait()
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", block_lookup)
    monkeypatch.setattr(file_transfer, "CONNECT_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(InputError, match="connection timed out"):
        download_models()
    hub.resume_event.set()
    join_transfers()


def test_connect_error_after_first_response_is_retried(hub, monkeypatch):
    def refuse_connection(*_, **__):
        raise ConnectionRefusedError

    connect_functions = iter([refuse_connection, socket.create_connection])
    monkeypatch.setattr(
        FileTransfer,
        "_sleep_unless_cancelled",
        lambda *_: monkeypatch.setattr(socket, "create_connection", next(connect_functions)),
    )
    download_models()
    NETWORK_FILE.path.unlink()
    hub.faults[NETWORK_FILE.name].append(ResponseFault(body_limit=1000))
    download_models()
    assert_models_installed()
    assert list(connect_functions) == []


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_download_uses_socks_proxy(hub, no_proxy_variables, monkeypatch, scheme):
    with SocksProxy(hub.server_port) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        download_models()
    assert_models_installed()
    assert proxy.destinations == [hub.server_address] * len(hub.requests)


@pytest.mark.parametrize(("scheme", "expected_message"), [("http", "proxy refused"), ("htp", "URL is invalid")])
def test_proxy_error_is_reported(hub, no_proxy_variables, monkeypatch, capsys, scheme, expected_message):
    monkeypatch.setenv("HF_ENDPOINT", hub.url.replace("http", "https"))
    monkeypatch.setenv("https_proxy", hub.url.replace("http", scheme))
    assert main(["download-model"]) == 2
    assert expected_message in capsys.readouterr().err


def test_offline_mode_sends_no_request(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="HF_HUB_OFFLINE"):
        download_models()
    assert not hub.requests


def test_requests_omit_token_and_system_details(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "dummy-token")
    download_models()
    assert hub.headers
    assert not any("dummy-token" in headers or "hf_hub" in headers for headers in hub.headers)


def test_find_downloaded_network_requires_onnx_runtime(hub, monkeypatch):
    download_models().unlink()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert NETWORK_FILE.path.is_file()
    assert Models.load().network is None
