from functools import partial

import pytest
from PySide6.QtCore import QCoreApplication, QEvent, QObject, Signal

from ldmr_gui.app.call_queue import CallQueue


class Dependency(QObject):
    changed = Signal()
    is_ready = False

    def set_ready(self, is_ready):
        self.is_ready = is_ready
        self.changed.emit()
        QCoreApplication.processEvents()


@pytest.fixture
def dependency(qapp):
    return Dependency()


@pytest.fixture
def call_queue(dependency):
    call_queue = CallQueue(lambda: dependency.is_ready, dependency)
    call_queue.recheck_on(dependency.changed)
    return call_queue


def test_call_runs_synchronously_when_ready(dependency, call_queue):
    calls = []
    dependency.set_ready(True)

    call_queue.call_when_ready(partial(calls.append, "first"))

    assert calls == ["first"]
    assert not call_queue.has_pending_calls


def test_queue_runs_deferred_calls_once_and_in_order(dependency, call_queue):
    calls = []
    call_queue.call_when_ready(partial(calls.append, "first"))
    call_queue.call_when_ready(partial(calls.append, "second"))

    dependency.set_ready(False)
    assert calls == []
    assert call_queue.has_pending_calls

    dependency.set_ready(True)
    dependency.set_ready(True)
    assert calls == ["first", "second"]


def test_new_call_runs_after_pending_calls(dependency, call_queue):
    calls = []
    call_queue.call_when_ready(partial(calls.append, "first"))
    dependency.is_ready = True

    call_queue.call_when_ready(partial(calls.append, "second"))

    assert calls == ["first", "second"]


def test_is_ready_is_evaluated_before_every_call(dependency, call_queue):
    calls = []
    call_queue.call_when_ready(partial(setattr, dependency, "is_ready", False))
    call_queue.call_when_ready(partial(calls.append, "second"))

    dependency.set_ready(True)
    assert calls == []

    dependency.set_ready(True)
    assert calls == ["second"]


def test_call_stays_pending_if_ready_only_during_the_signal(dependency, call_queue):
    # A worker is idle while it emits `busy_changed`, but the job's callback may then submit another job.
    calls = []
    call_queue.call_when_ready(partial(calls.append, "first"))

    dependency.is_ready = True
    dependency.changed.emit()
    dependency.set_ready(False)

    assert calls == []
    assert call_queue.has_pending_calls


def test_cancel_pending_calls_drops_callbacks(dependency, call_queue):
    calls = []
    call_queue.call_when_ready(partial(calls.append, "first"))

    call_queue.cancel_pending_calls()
    dependency.set_ready(True)

    assert calls == []
    assert not call_queue.has_pending_calls


def test_queue_runs_no_calls_after_deletion(dependency, call_queue):
    calls = []
    call_queue.call_when_ready(partial(calls.append, "first"))

    call_queue.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    dependency.set_ready(True)

    assert calls == []
