"""A thread-safe LRU cache of decoded scans."""

import threading

from cachetools import LRUCache

from cogan.io.case import Case
from cogan.io.grid import Plane
from cogan.io.scan import Scan
from cogan.study.study import Study

MAX_CACHE_BYTES = 800 * 2**20
MAX_SCAN_COUNT = 12


class ScanCache:
    """The most recently used scans of `study`, up to `max_bytes` and `MAX_SCAN_COUNT`."""

    def __init__(self, study: Study, max_bytes: int = MAX_CACHE_BYTES) -> None:
        def get_size(scan: Scan) -> int:
            # The lower bound limits the count. The upper one admits an oversized scan, alone.
            return min(max(scan.pixels.nbytes, max_bytes // MAX_SCAN_COUNT), max_bytes)

        self._study = study
        self._scans: LRUCache[tuple[str, Plane], Scan] = LRUCache(max_bytes, get_size)
        self._lock = threading.Lock()
        self._read_locks: dict[str, threading.Lock] = {}  # two threads never decode the same case

    def get_cached_scan(self, case: Case) -> Scan | None:
        """Return the scan of `case` in its current plane, or None. Never reads a file."""
        with self._lock:
            return self._scans.get((case.name, self._study.get_plane(case)))

    def trim_scans(self, max_bytes: int) -> None:
        """Evict the least recently used scans until the others have at most `max_bytes`."""
        with self._lock:
            while self._scans and self._scans.currsize > max_bytes:
                self._scans.popitem()

    def read_scan(self, case: Case) -> Scan:
        """Return the scan of `case` in its current plane, reading it if it is not cached."""
        with self._read_locks.setdefault(case.name, threading.Lock()):
            if scan := self.get_cached_scan(case):
                return scan
            scan = self._study.read_scan(case)
            scan.get_display_range()  # caches the percentiles, so that the GUI thread need not wait
            with self._lock:
                self._scans[case.name, scan.plane] = scan
        return scan
