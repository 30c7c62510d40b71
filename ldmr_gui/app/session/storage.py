"""The private session files, one for each gallery, that keep the user's work across restarts. No Qt."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ldmr_gui.app.session.records import Removal, apply_removals, merge_sessions, resolve_stored_path, select_work
from ldmr_gui.app.session.schema import SESSION_SUFFIX, SessionRecord, read_session, write_session
from ldmr_gui.utils.atomic_files import escape_file_name, move_file
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, get_config_directory

type _FileStamp = tuple[int, int]


def get_autosave_path() -> Path:
    """Return the path of the last session, which a start without arguments resumes."""
    return get_config_directory() / f"last session{SESSION_SUFFIX}"


def get_gallery_directory(session: SessionRecord) -> Path:
    """Return the gallery of the private `session`, without accessing the disk."""
    return resolve_stored_path(session.gallery) if session.gallery else DEMO_GALLERY_DIRECTORY


class SessionStorage:
    """Reads and writes the session of each gallery. The methods access the disk, and are thread-safe.

    A gallery's session is either the last session or a file that is named after the gallery's path.
    """

    def __init__(self) -> None:
        self.warnings: list[str] = []
        """A message for each unreadable file. The caller removes those that it has reported."""
        self._lock = threading.RLock()
        self._initial_sessions: dict[Path, SessionRecord | None] = {}
        self._foreign_sessions: dict[Path, list[SessionRecord]] = defaultdict(list)
        self._stamps_by_gallery: dict[Path, _FileStamp | None] = {}
        self._last_session_cache: tuple[_FileStamp | None, SessionRecord | None] = None, None

    def read_last_session(self) -> SessionRecord | None:
        """Return the last session, or None if there is none."""
        with self._lock:
            stamp = _read_stamp(get_autosave_path())
            if stamp != self._last_session_cache[0]:
                self._last_session_cache = stamp, self._read_file(get_autosave_path())
            return self._last_session_cache[1]

    def read_initial_session(self, gallery_directory: Path) -> SessionRecord | None:
        """Return the session of `gallery_directory` as it was before this object first wrote it."""
        with self._lock:
            if gallery_directory not in self._initial_sessions:
                path = self._find_path(gallery_directory)
                self._stamps_by_gallery[gallery_directory] = _read_stamp(path)
                self._initial_sessions[gallery_directory] = self._read_file(path)
            return self._initial_sessions[gallery_directory]

    def write_gallery_session(
        self, sessions: Sequence[SessionRecord], removals: Sequence[Removal], is_last_session: bool
    ) -> None:
        """Merge `sessions`, of which the first names the gallery, and replace that gallery's file.

        Work that another process has stored there since `read_initial_session` is kept, unless it matches `removals`.
        With `is_last_session`, the previous last session becomes the file of its own gallery.
        """
        gallery_directory = get_gallery_directory(sessions[0])
        with self._lock:
            self.read_initial_session(gallery_directory)
            path = self._find_path(gallery_directory)
            foreign_sessions = self._foreign_sessions[gallery_directory]
            if _read_stamp(path) != self._stamps_by_gallery[gallery_directory] and (stored := self._read_file(path)):
                foreign_sessions.append(select_work(stored))
            session = merge_sessions([*sessions, *(apply_removals(foreign, removals) for foreign in foreign_sessions)])
            if session.has_work or is_last_session or path == get_autosave_path():
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                write_session(path, session)
            else:
                path.unlink(missing_ok=True)
            self._stamps_by_gallery[gallery_directory] = _read_stamp(path)
            if is_last_session and path != get_autosave_path():
                last_session = self.read_last_session()
                if last_session and last_session.has_work:
                    get_autosave_path().replace(_get_gallery_session_path(get_gallery_directory(last_session)))
                path.replace(get_autosave_path())

    def purge_other_sessions(self, removals: Sequence[Removal]) -> None:
        """Apply `removals` to the files of the galleries that `read_initial_session` has not read."""
        with self._lock:
            for path in [get_autosave_path(), *get_config_directory().glob(f"session *{SESSION_SUFFIX}")]:
                session = self._read_file(path)
                if session and get_gallery_directory(session) not in self._initial_sessions:
                    purged_session = apply_removals(session, removals)
                    if purged_session != session:
                        write_session(path, merge_sessions([purged_session]))

    def _find_path(self, gallery_directory: Path) -> Path:
        last_session = self.read_last_session()
        is_last_session = last_session and get_gallery_directory(last_session) == gallery_directory
        return get_autosave_path() if is_last_session else _get_gallery_session_path(gallery_directory)

    def _read_file(self, path: Path) -> SessionRecord | None:
        """Return the session at `path`, or None. A damaged or newer file is renamed, so that it is never replaced."""
        if not path.is_file():
            return None
        try:
            return read_session(path)
        except InputError as error:
            backup_path = move_file(path, path.with_name(f"unreadable {path.name}"))
            self.warnings.append(f"{error} It is kept as {escape_file_name(str(backup_path))}.")
            return None


def _get_gallery_session_path(gallery_directory: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(gallery_directory)).hexdigest()
    return get_config_directory() / f"session {digest[:16]}{SESSION_SUFFIX}"


def _read_stamp(path: Path) -> _FileStamp | None:
    """Return the modification time and the size of `path`, which a rename preserves, or None if it is absent."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_mtime_ns, status.st_size
