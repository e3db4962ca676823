"""The log file, which holds the tracebacks that error messages omit."""

import contextlib
import logging
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from cogan.files import get_cache_directory, get_home_directory, restrict_to_owner


class PrivateLogHandler(RotatingFileHandler):
    """Writes a log that only its owner can read, because messages contain patients' file names."""

    def _open(self) -> TextIOWrapper:
        Path(self.baseFilename).touch(0o600)
        return super()._open()

    def handleError(self, record: logging.LogRecord) -> None:
        """Drop `record`. On a full disk, the default prints a traceback over the error message."""


def configure_logging() -> None:
    """Send the `cogan` logger to a rotating `log.txt` in the cache directory. Idempotent."""
    logger = logging.getLogger("cogan")
    if logger.handlers:
        return
    logger.propagate = False
    logger.addHandler(logging.NullHandler())
    # The first release created these with the default permissions.
    for name in ("log.txt", "log.txt.1", "recent.json", "prepared"):
        restrict_to_owner(get_cache_directory() / name)
    for name in ("archives", "studies", "benchmarks"):
        restrict_to_owner(get_home_directory() / name)
    with contextlib.suppress(OSError):  # a read-only home must not be fatal
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        handler = PrivateLogHandler(
            get_cache_directory() / "log.txt", "a", 2**20, 1, "utf-8", delay=True
        )
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(handler)
