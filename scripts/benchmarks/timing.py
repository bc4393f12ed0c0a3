"""Time contenders side by side, and print the result as a Markdown table."""

import gc
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from importlib.metadata import version

Step = Callable[[int], object]
ROUNDS = 9


def race(
    contenders: Mapping[str, Step],
    steps: int,
    *,
    reset: Callable[[], object] = lambda: None,
    wait: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """Return each contender's microseconds a step: the median of rounds taken in turns.

    A contender is called with 0, 1, 2 and so on. `reset` comes before that and is not timed;
    `wait` lets a device finish. The first round only warms up.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    # A full collection of torch's and vLLM's objects would land on one contender by chance.
    gc.freeze()
    for _ in range(ROUNDS + 1):
        for name, contender in contenders.items():
            reset()
            wait()
            start = time.perf_counter()
            for step in range(steps):
                contender(step)
            wait()
            times[name].append((time.perf_counter() - start) / steps * 1e6)
    return {name: statistics.median(rounds[1:]) for name, rounds in times.items()}


def print_set_up(*packages: str) -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(
        f"{date.today()}, {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, {versions}"
    )


def print_table(title: str, rows: Iterable[Mapping[str, object]]) -> None:
    """Print each row as it arrives. The first one's keys are the header."""
    print(f"\n{title}\n")
    for index, row in enumerate(rows):
        if not index:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        print(f"| {' | '.join(map(_cell, row.values()))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
