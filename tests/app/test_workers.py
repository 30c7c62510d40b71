import threading
from types import SimpleNamespace

import pytest
from ui_actions import click_widget

from ldmr_gui.app import gc_timer, workers
from ldmr_gui.utils.concurrency import iter_throttled
from ldmr_gui.utils.errors import InputError


@pytest.fixture
def worker(empty_window):
    return empty_window.context.jobs.create_worker(show_progress=True)


@pytest.mark.parametrize(("queue_policy", "expected"), [("cancel", [3]), ("collapse", [0, 3]), ("keep", [0, 1, 2, 3])])
def test_queue_policy_determines_which_earlier_jobs_finish(worker, wait_until_idle, queue_policy, expected):
    started = threading.Event()
    released = threading.Event()
    results = []

    def block_until_released(_):
        started.set()
        released.wait()
        return 0

    worker.submit_job(block_until_released, results.append)
    started.wait()
    for job_index in (1, 2, 3):
        worker.submit_job(lambda _, job_index=job_index: job_index, results.append, queue_policy=queue_policy)
    released.set()
    wait_until_idle()
    assert results == expected


def test_job_runs_on_worker_thread_and_callback_on_gui_thread(worker, wait_until_idle):
    thread_ids = []
    worker.submit_job(
        lambda _: threading.get_ident(), lambda job_thread_id: thread_ids.extend([job_thread_id, threading.get_ident()])
    )
    wait_until_idle()
    assert thread_ids[0] != thread_ids[1] == threading.get_ident()


def run_until_cancelled(progress):
    while True:
        progress.report_step(1, 2, "Counting")
        threading.Event().wait(0.005)


def test_status_bar_cancel_button_stops_running_job(empty_window, worker, qtbot, wait_until_idle):
    results = []
    worker.submit_job(run_until_cancelled, results.append)
    qtbot.waitUntil(empty_window.statusBar().cancel_button.isVisible)
    click_widget(empty_window.statusBar().cancel_button)
    worker.submit_job(lambda _: "next", results.append, queue_policy="keep")
    wait_until_idle()
    assert results == ["next"]


def test_window_close_stops_busy_worker_thread(empty_window, worker, qtbot):
    with qtbot.waitSignal(worker.progress_changed):
        worker.submit_job(run_until_cancelled, pytest.fail)
    empty_window.close()
    assert worker.isFinished()


def test_job_failure_appears_in_notification_banner(empty_window, worker, wait_until_idle):
    def raise_input_error(_):
        raise InputError("<b>That</b> cannot be.")

    worker.submit_job(raise_input_error, pytest.fail)
    wait_until_idle()
    assert empty_window.notification_banner.isVisible()
    assert empty_window.notification_banner.text_label.text() == "<b>That</b> cannot be."


@pytest.mark.parametrize("step", [lambda progress: progress.report_step(0, 0), lambda _: [*iter_throttled([1])]])
def test_job_pauses_while_event_loop_lags(worker, wait_until_idle, monkeypatch, step):
    clock = SimpleNamespace(now=1000.0)
    sleep_started = threading.Event()
    repaint_finished = threading.Event()

    def fake_sleep(_):
        sleep_started.set()
        repaint_finished.wait()
        clock.now += 1

    wait_until_idle()  # A startup job would leave the heartbeat on the real clock.
    monkeypatch.setattr(workers, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=fake_sleep))
    start_allowed = threading.Event()
    results = []

    def run_step(progress):
        start_allowed.wait()
        step(progress)

    worker.submit_job(run_step, results.append)
    clock.now += 2 * workers.EventLoopMonitor.MIN_LAG_SECONDS
    start_allowed.set()
    has_paused = sleep_started.wait(30)
    repaint_finished.set()
    wait_until_idle()
    assert has_paused and results


def test_full_collection_waits_for_idle_ticks_or_forced_threshold(monkeypatch, qtbot):
    jobs = SimpleNamespace()
    collected_generations = []
    gc_counts = [0, 0, 0]
    monkeypatch.setattr(
        gc_timer, "gc", SimpleNamespace(disable=list, collect=collected_generations.append, get_count=lambda: gc_counts)
    )
    timer = gc_timer.GarbageCollectionTimer(jobs, None)
    timer.stop()
    for old_generation_count, is_busy, tick_count in [
        (gc_timer.GC_THRESHOLD, True, 20),
        (gc_timer.GC_THRESHOLD, False, 6),
        (gc_timer.FORCED_GC_THRESHOLD, True, 1),
    ]:
        gc_counts[2] = old_generation_count
        jobs.is_busy = is_busy
        for _ in range(tick_count):
            timer.timeout.emit()
    assert collected_generations == [0] * 25 + [2, 2]
