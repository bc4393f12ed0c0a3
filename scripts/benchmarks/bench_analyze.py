"""Time `analyze` and `masks` beside a transformers `decode` loop, each as a whole process.

    python scripts/benchmarks/bench_analyze.py MODEL [--repeats 5]

The loop is the least that Token Editor's method does: load once, and decode each id once.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

PEER = "decode loop"
DECODE_LOOP = """
import sys
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
texts = [tokenizer.decode([token]) for token in tokenizer.get_vocab().values()]
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float


def measure(arguments: list[str], scratch: Path) -> Run:
    # Both sides get compiled bytecode, as after an ordinary installation.
    env = os.environ | {"PYTHONPYCACHEPREFIX": str(scratch), "PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=scratch, env=env, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read())
    # CPU time varies less than the clock's when the machine has other work.
    seconds = usage.ru_utime + usage.ru_stime
    return Run(seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", metavar="MODEL", help="a hub name or a folder")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    model = str(Path(args.model).resolve()) if Path(args.model).exists() else args.model
    ours = ["-m", "vllm_hangul_bias.cli"]
    commands = {
        PEER: ["-c", DECODE_LOOP, model],
        "analyze": [*ours, "analyze", model],
        "analyze --model_id": [*ours, "analyze", "--model_id", model],
        "masks": [*ours, "masks", model, "-o", "masks.safetensors"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        # The commands take turns, so that a busy machine slows them all alike. The first round
        # only warms the caches.
        _, *rounds = (
            {name: measure(command, Path(scratch)) for name, command in commands.items()}
            for _ in range(max(args.repeats, 1) + 1)
        )

    print(
        f"{date.today()}, {platform.machine()}, {os.cpu_count()} cores, Python "
        f"{platform.python_version()}, transformers {version('transformers')}, "
        f"median of {len(rounds)}\n"
    )
    print("| Process | CPU seconds | Range | Peak MB | Times as fast | Share of memory |")
    print("|---|--:|--:|--:|--:|--:|")
    runs = {name: [one_round[name] for one_round in rounds] for name in commands}
    medians = {name: Run(*map(statistics.median, zip(*runs[name], strict=True))) for name in runs}
    for name, (seconds, megabytes) in medians.items():
        print(
            f"| {name} | {seconds:.2f} | {min(runs[name]).seconds:.2f} to "
            f"{max(runs[name]).seconds:.2f} | {megabytes:.0f} | "
            f"{medians[PEER].seconds / seconds:.1f} | {megabytes / medians[PEER].megabytes:.2f} |"
        )


if __name__ == "__main__":
    main()
