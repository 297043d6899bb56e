"""Measuring a process's own time and peak memory. It reads /proc, so it needs Linux."""

import re
import resource
import threading
import time
from pathlib import Path


class Meter:
    """Memory counts from the process's start, and time from the last `restart`."""

    def __init__(self) -> None:
        self._peak = 0
        threading.Thread(target=self._watch, daemon=True).start()
        self.restart()

    def restart(self) -> None:
        self._started, self._cpu_started = time.perf_counter(), time.process_time()

    def read(self) -> dict[str, float]:
        return {
            "seconds": time.perf_counter() - self._started,
            "cpu_seconds": time.process_time() - self._cpu_started,
            "anonymous_mb": self._peak / 1024,
            "resident_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        }

    def _watch(self) -> None:
        while found := re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text()):
            self._peak = max(self._peak, int(found[1]))
            time.sleep(0.02)
