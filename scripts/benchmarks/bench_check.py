"""Time `hangul-bias check` beside a plain `json.loads` and regex loop, on growing JSONL files.

python scripts/benchmarks/bench_check.py completions.jsonl --field completion --megabytes 100 1000
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

# This runs the version in the working directory, whatever version is installed.
CHECK = "import sys; sys.path[:0] = ['.', 'kernels']; import vllm_hangul_bias.cli as c; c.main()"
# The simplest program that counts banned texts. It knows no regions or drift, and lists nothing.
PLAIN_LOOP = r"""
import json, sys, regex
foreign = regex.compile(r"[^\p{Hangul}\p{Latin}\p{Greek}\p{Common}\p{Inherited}]")
texts = with_banned = 0
for line in open(sys.argv[1], encoding="utf-8"):
    texts += 1
    with_banned += bool(foreign.search(json.loads(line)[sys.argv[2]]))
print(json.dumps({"texts": texts, "with_banned": with_banned}))
"""


class Run(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float
    counts: str


def measure(command: list[str], folder: Path | None) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        _, _, usage = os.wait4(subprocess.Popen(command, stdout=output, cwd=folder).pid, 0)
        output.seek(0)
        counts = re.search(r'"texts": (\d+), "with_banned": (\d+)', output.readline())
    if counts is None:
        raise SystemExit(f"{command} printed no totals.")
    # Linux counts the peak in kibibytes.
    return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, " | ".join(counts.groups()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path, help="a JSONL file, repeated to each size")
    parser.add_argument("--field", required=True)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--beside", type=Path, help="a clone of another version, to time as well")
    args = parser.parse_args()
    sample = args.sample.read_bytes().rstrip(b"\n") + b"\n"
    print("| MB | Program | CPU seconds, median (range) | Peak MB | Texts | With banned |")
    print("|---|---|---|---|---|---|")
    for megabytes in args.megabytes:
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            file.writelines([sample] * max(round(megabytes * 1e6 / len(sample)), 1))
            file.flush()
            check = [
                sys.executable,
                "-c",
                CHECK,
                "check",
                file.name,
                "--field",
                args.field,
                "--json",
            ]
            programs = {
                "`check --json`": (check, Path(__file__).parents[2]),
                "plain loop": ([sys.executable, "-c", PLAIN_LOOP, file.name, args.field], None),
            }
            if args.beside:
                programs[f"`check --json` of {args.beside.name}"] = (check, args.beside)
            # The programs take turns, so that all meet the same load.
            rounds = [list(starmap(measure, programs.values())) for _ in range(args.repeats)]
            for name, runs in zip(programs, zip(*rounds, strict=True), strict=True):
                seconds = [run.cpu_seconds for run in runs]
                print(
                    f"| {file.tell() / 1e6:.0f} | {name} | {statistics.median(seconds):.2f} "
                    f"({min(seconds):.2f}–{max(seconds):.2f}) "
                    f"| {max(run.peak_megabytes for run in runs):.0f} | {runs[0].counts} |"
                )


if __name__ == "__main__":
    main()
