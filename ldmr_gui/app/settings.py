"""Application settings that persist between runs."""

import json
from typing import Any

from PySide6.QtCore import QSettings

from ldmr_gui.utils.paths import get_config_directory


class AppSettings:
    """Stores JSON-encoded values in `settings.ini` in the configuration directory."""

    def __init__(self) -> None:
        self._store = QSettings(str(get_config_directory() / "settings.ini"), QSettings.Format.IniFormat)

    def get_value[Value](self, key: str, default: Value) -> Value:
        """Return the value of `key`, or `default` if the value is missing, corrupt or of a different type."""
        try:
            value = json.loads(str(self._store.value(key, "")))
        except ValueError:
            return default
        return value if type(value) is type(default) else default

    def set_value(self, key: str, value: Any) -> None:
        self._store.setValue(key, json.dumps(value))

    def sync_to_disk(self) -> None:
        self._store.sync()
