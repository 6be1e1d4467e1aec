"""Wall-clock time within this process, and the time and peak memory of a child process."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from delineo.core.errors import DelineoError

# A child's peak memory starts from its parent's, so a small process runs between this one and the measured one.
_MONITOR_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
exit_status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(exit_status)
"""


class StageTimer:
    """Sums the seconds spent in each named stage."""

    def __init__(self) -> None:
        self.totals: dict[str, float] = defaultdict(float)

    @contextmanager
    def measure_stage(self, stage: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.totals[stage] += time.perf_counter() - start_time


def measure_seconds(function: Callable[[], Any], repeat_count: int = 3) -> float:
    """The median duration of `function`, after one call to warm up."""
    timer = StageTimer()
    function()
    for index in range(repeat_count):
        with timer.measure_stage(str(index)):
            function()
    return median(timer.totals.values())


class ProcessCost(NamedTuple):
    seconds: float
    peak_mebibytes: int


def measure_python(*arguments: object, checkout: Path | None = None) -> ProcessCost:
    """Run Python with `arguments`. With `checkout`, it imports that checkout's Delineo."""
    environment = os.environ | ({"PYTHONPATH": str(checkout.resolve() / "scripts")} if checkout else {})
    command = [sys.executable, "-c", _MONITOR_SCRIPT, sys.executable, *map(str, arguments)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if process.returncode:
        raise DelineoError(f"python {' '.join(command[4:])} failed:\n{process.stderr[-2000:]}")
    seconds, peak_memory = process.stdout.split()
    return ProcessCost(float(seconds), int(peak_memory) // (2**20 if sys.platform == "darwin" else 2**10))
