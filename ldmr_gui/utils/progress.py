"""Progress reporting and cooperative cancellation for long-running tasks."""


class Cancelled(Exception):
    """Raised inside a task that has been canceled."""


class Progress:
    """A progress listener that ignores every report. The window and the commands pass subclasses."""

    def report_step(self, completed_count: int, total_count: int, message: str = "") -> None:
        """Report that `completed_count` of `total_count` steps are done. Raise `Cancelled` if the task should stop."""

    def report_partial_result(self, value: object) -> None:
        """Publish an intermediate result. The caller must not modify `value` afterward."""


class PrefixedProgress(Progress):
    """Forwards each step to `parent_progress` with `prefix` before its message, and drops partial results."""

    def __init__(self, parent_progress: Progress, prefix: str) -> None:
        self._parent_progress = parent_progress
        self._prefix = prefix

    def report_step(self, completed_count: int, total_count: int, message: str = "") -> None:
        self._parent_progress.report_step(completed_count, total_count, f"{self._prefix}: {message}")


NULL_PROGRESS = Progress()
