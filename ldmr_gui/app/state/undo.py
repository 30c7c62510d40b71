"""Undo and redo. Each tab has its own stack, and the shortcuts act on the current tab's."""

from collections.abc import Callable, Hashable, Set
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence, QUndoCommand, QUndoGroup, QUndoStack

from ldmr_gui.app.state.notifications import NotificationCenter
from ldmr_gui.utils.text import truncate_text


@dataclass(eq=False)
class UndoStep:
    """An undoable change: `apply_state(new_state)` applies it, and `apply_state(old_state)` reverts it."""

    text: str
    """The text that follows "Undo" in the menu."""
    apply_state: Callable[[Any], object]
    old_state: Any
    new_state: Any
    is_valid: Callable[[], bool] = lambda: True
    """The step is removed from its stack once this returns False."""
    referenced_people: Set[Hashable] = frozenset()
    """The people whose names the step refers to."""
    is_rename: bool = False
    """Whether the step renames or removes `referenced_people`."""


class _UndoCommand(QUndoCommand):
    def __init__(self, step: UndoStep, execute: Callable[[_UndoCommand, bool], None]) -> None:
        super().__init__(step.text)
        self.step = step
        self._execute = execute
        self.active_renames: frozenset[UndoStep] = frozenset()
        """The renames that were in effect when this command last ran."""

    def undo(self) -> None:
        self._execute(self, False)

    def redo(self) -> None:
        self._execute(self, True)


class UndoHistory(QUndoGroup):
    """Groups the tabs' undo stacks, and blocks steps that conflict with a rename on another stack."""

    def __init__(self, notifications: NotificationCenter, parent: QObject) -> None:
        super().__init__(parent)
        self._notifications = notifications
        self._active_renames: frozenset[UndoStep] = frozenset()
        self._push_records: WeakKeyDictionary[UndoStep, tuple[int, QUndoStack]] = WeakKeyDictionary()
        """The sequence number and the stack of each pushed step."""
        self._sequence_numbers = count()
        self._is_rebuilding = False
        self.is_restoring = False
        """Whether `restore_step` is running."""
        self.undo_action = QAction(self, iconText="Undo", shortcut=QKeySequence("Ctrl+Z"))
        self.redo_action = QAction(self, iconText="Redo", shortcut=QKeySequence("Ctrl+Shift+Z"))
        self.undo_action.triggered.connect(lambda: self._undo_or_redo(is_redo=False))
        self.redo_action.triggered.connect(lambda: self._undo_or_redo(is_redo=True))
        self.update_actions()

    def activate_stack(self, stack: QUndoStack) -> None:
        """Make `stack` the target of the undo and redo actions."""
        self.addStack(stack)
        self.setActiveStack(stack)
        self.update_actions()

    def push_step(self, step: UndoStep, stack: QUndoStack | None = None, merge: bool = False) -> None:
        """Apply `step`, and push it onto `stack` or else the active stack.

        `merge` combines it with the previous step if their `text` and `apply_state` are equal, as during a drag.
        """
        stack = stack or self.activeStack()
        previous_command = _get_next_command(stack, is_redo=False)
        if (
            merge
            and previous_command
            and (previous_command.step.text, previous_command.step.apply_state) == (step.text, step.apply_state)
            and not stack.canRedo()
        ):
            previous_command.step.new_state = step.new_state
            step.apply_state(step.new_state)
        else:
            self._push_records[step] = next(self._sequence_numbers), stack
            stack.push(_UndoCommand(step, self._execute_command))
            self.update_actions()

    def restore_step(self, step: UndoStep, is_applied: bool) -> None:
        """Move the index of the stack of `step` so that the step is applied or not, after its undo or redo failed.

        The steps in between are undone or redone too. If a newer step has displaced `step` while its undo was running,
        `step` returns to its original position.
        """
        self.is_restoring = True
        _, stack = self._push_records[step]
        if is_applied and step not in [command.step for command in _list_commands(stack)]:
            self._reinsert_step(step)
        steps = [command.step for command in _list_commands(stack)]
        if step in steps:
            index = steps.index(step)
            stack.setIndex(max(stack.index(), index + 1) if is_applied else min(stack.index(), index))
        self.is_restoring = False
        self.update_actions()

    def update_actions(self) -> None:
        """Drop the invalid steps next to the stack's current index, and update the undo and redo actions."""
        stack = self.activeStack()
        for is_redo, action, verb in [(False, self.undo_action, "&Undo"), (True, self.redo_action, "&Redo")]:
            while (command := _get_next_command(stack, is_redo)) and not command.step.is_valid():
                command.setObsolete(True)
                if is_redo:
                    stack.redo()
                else:
                    stack.undo()
            step_text = truncate_text(command.step.text, 60) if command else ""
            action.setEnabled(command is not None)
            action.setText(f"{verb} {step_text.replace('&', '&&')}".strip())
            shortcut_text = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
            action.setToolTip(f"{action.iconText()} ({shortcut_text})")

    def _reinsert_step(self, step: UndoStep) -> None:
        """Insert `step` before the newer steps of its stack, and apply it if it is then before the stack's index."""
        sequence_number, stack = self._push_records[step]
        entries = [(command.step, command.active_renames) for command in _list_commands(stack)]
        position = sum(self._push_records[other_step][0] < sequence_number for other_step, _ in entries)
        is_before_index = position < stack.index()
        stack_index = stack.index() + is_before_index
        if is_before_index:
            self._execute_command(_UndoCommand(step, self._execute_command), is_redo=True)
        entries.insert(position, (step, self._active_renames - {newer_step for newer_step, _ in entries[position:]}))
        self._is_rebuilding = True  # `QUndoStack` can only append, and runs each command that it appends or passes.
        stack.clear()
        for entry_step, active_renames in entries:
            command = _UndoCommand(entry_step, self._execute_command)
            command.active_renames = active_renames
            stack.push(command)
        stack.setIndex(stack_index)
        self._is_rebuilding = False

    def _undo_or_redo(self, is_redo: bool) -> None:
        self.update_actions()
        command = _get_next_command(self.activeStack(), is_redo)
        if not command:
            return
        # Without this check, the step could restore a name that was changed in another tab.
        step = command.step
        for rename_step in (self._active_renames ^ command.active_renames) - {step}:
            if rename_step.is_valid() and rename_step.referenced_people & step.referenced_people:
                if rename_step in self._active_renames:
                    self._notifications.post_info(f"First undo {rename_step.text}, in the tab where you did that.")
                    return
                self._notifications.post_info(f"That is no longer possible, since {rename_step.text} was undone.")
                command.setObsolete(True)
        if is_redo:
            self.redo()
        else:
            self.undo()
        self.update_actions()

    def _execute_command(self, command: _UndoCommand, is_redo: bool) -> None:
        if self._is_rebuilding:
            return
        step = command.step
        if step.is_rename:
            self._active_renames = self._active_renames | {step} if is_redo else self._active_renames - {step}
        command.active_renames = self._active_renames
        step.apply_state(step.new_state if is_redo else step.old_state)


def _list_commands(stack: QUndoStack) -> list[_UndoCommand]:
    return [command for command in map(stack.command, range(stack.count())) if isinstance(command, _UndoCommand)]


def _get_next_command(stack: QUndoStack | None, is_redo: bool) -> _UndoCommand | None:
    """Return the command that the next redo or undo on `stack` would run, or None."""
    if not stack or not (stack.canRedo() if is_redo else stack.canUndo()):
        return None
    command = stack.command(stack.index() if is_redo else stack.index() - 1)
    return command if isinstance(command, _UndoCommand) else None
