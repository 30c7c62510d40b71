"""Errors whose messages are displayed to the user."""


class InputError(ValueError):
    """Invalid input. The message states the cause and can be displayed unchanged."""


def describe_error(error: Exception) -> str:
    """Return the message of `error`, without the error number and path that an `OSError` includes."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
