"""Errors that a user can act on."""

import logging
import sqlite3


class CoganError(Exception):
    """An error whose message names the cause and the remedy.

    It is not a RuntimeError, because napari's workers suppress those.
    """


def log_and_format_error(error: BaseException) -> str:
    """Log the traceback of `error`, and return a message for the user."""
    logging.getLogger("cogan").error("%s", error, exc_info=error)
    if isinstance(error, CoganError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs and try again."
    if isinstance(error, OSError | sqlite3.Error):
        return (
            f"A file could not be read or written ({error}). "
            "Check that the disk has space and that you may write there, then try again."
        )
    return f"Unexpected {type(error).__name__}: {error}. Saved labels and models are unharmed."
