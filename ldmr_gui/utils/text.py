"""Text formatting and sanitizing."""

import re

from ldmr_gui.utils.atomic_files import escape_file_name


def truncate_text(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters with an ellipsis, then escape bytes that are not valid UTF-8."""
    return escape_file_name(text if len(text) <= max_length else f"{text[: max_length - 1]}…")


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return `count` followed by `noun` or its plural, as in "1 face" and "1,200 faces"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def sanitize_xml_text(text: str) -> str:
    """Replace each character that XML cannot represent, such as most control characters, with U+FFFD."""
    return _INVALID_XML_PATTERN.sub("\ufffd", text)
