"""Time the transformers processor beside transformers' own, and beside a bare copy of the scores.

    python scripts/benchmarks/bench_transformers.py TOKENIZER... [--device cuda] [--plot FILE.svg]

The peers get the tokens that `ko` refuses between characters. They follow no text.
"""

import argparse
import copy
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import timing
import torch
import workload
from transformers import (
    AutoTokenizer,
    SequenceBiasLogitsProcessor,
    SuppressTokensLogitsProcessor,
)

from vllm_hangul_bias.hf import HangulBiasLogitsProcessor
from vllm_hangul_bias.tokenizer import vocabulary_of

OURS, FLOOR = "hangul_bias", "bare copy"
PEERS = ("SequenceBias", "SuppressTokens")


def steps(model: str, device: torch.device) -> Iterator[dict[str, Any]]:
    tokenizer = AutoTokenizer.from_pretrained(model)
    ours = HangulBiasLogitsProcessor(tokenizer, "ko")
    bias = ours(torch.zeros(1, 1, dtype=torch.long), torch.zeros(1, len(tokenizer)))[0]
    refused, bias = np.flatnonzero(bias).tolist(), bias.to(device)
    processors = {
        OURS: ours,
        PEERS[0]: SequenceBiasLogitsProcessor({(token,): -1e4 for token in refused}),
        PEERS[1]: SuppressTokensLogitsProcessor(refused, device=device),
        "bare add": lambda _, scores: scores + bias,
        FLOOR: lambda _, scores: scores.clone(),
    }
    tokens = tokenizer.encode(workload.KOREAN, add_special_tokens=False)
    for rows in workload.ROWS:
        scores = torch.randn(rows, len(tokenizer), device=device)
        times = race(processors, tokens, scores)
        yield {
            "Vocabulary": workload.label(model),
            "Rows": rows,
            **times,
            "Faster peer / ours": min(times[name] for name in PEERS) / times[OURS],
            "Ours / add": times[OURS] / times["bare add"],
            "Ours / copy": times[OURS] / times[FLOOR],
        }


def race(processors: dict[str, Any], tokens: list[int], scores: torch.Tensor) -> dict[str, float]:
    """Each round is one `generate` call, whose prompt has been read."""
    count = max(256 // len(scores), 3)
    # Each row starts at another place in the text.
    positions = np.arange(len(scores))[:, None] * 37 + np.arange(workload.PROMPT + count)
    history = torch.tensor(tokens, device=scores.device)[positions % len(tokens)]
    prompt, *texts = (history[:, : workload.PROMPT + n].clone() for n in range(count + 1))
    return timing.race(
        {
            name: lambda step, call=call: call(texts[step], scores)
            for name, call in processors.items()
        },
        count,
        reset=lambda: processors[OURS](prompt, scores),
        wait=torch.get_device_module(scores.device).synchronize,
    )


def start_up(model: str) -> dict[str, object]:
    """From a loaded tokenizer to the first scores. A server's start does the same work."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    ids, scores = torch.zeros(1, 1, dtype=torch.long), torch.zeros(1, len(tokenizer))
    times = timing.race(
        {
            # A copy is another tokenizer, for which nothing has been built.
            OURS: lambda _: HangulBiasLogitsProcessor(copy.copy(tokenizer), "ko")(ids, scores),
            "Of that, reading token bytes": lambda _: vocabulary_of(tokenizer),
            "decode loop": lambda _: [tokenizer.decode([i]) for i in range(len(tokenizer))],
        },
        1,
    )
    row = {"Vocabulary": workload.label(model), "Tokens": len(tokenizer)}
    ratio = times["decode loop"] / times[OURS]
    return row | {name: time / 1e3 for name, time in times.items()} | {"Times as fast": ratio}


def plot(rows: list[dict[str, Any]], path: str) -> None:
    from matplotlib import pyplot

    groups = {name: [*group] for name, group in itertools.groupby(rows, lambda r: r["Vocabulary"])}
    figure, (axes,) = pyplot.subplots(
        1, len(groups), figsize=(2.6 * len(groups), 3), sharey=True, squeeze=False
    )
    for chart, (name, group) in zip(axes, groups.items(), strict=True):
        for series, marker in zip((*PEERS, OURS), "s^o", strict=True):
            ratios = [row[series] / row[FLOOR] for row in group]
            chart.plot([str(row["Rows"]) for row in group], ratios, marker=marker, label=series)
        chart.axhline(1, color="grey", linewidth=0.8)
        chart.set(title=name, xlabel="Rows", yscale="log")
        chart.yaxis.set_major_formatter("{x:g}")
    axes[0].set_ylabel("Time, in bare copies of the scores")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="upper center", ncols=3, frameon=False)
    figure.tight_layout(rect=(0, 0, 1, 0.92))
    with pyplot.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", metavar="TOKENIZER", nargs="+", help="a hub name or folder")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--plot", metavar="FILE.svg")
    args = parser.parse_args()
    timing.print_set_up("torch", "transformers")
    rows = [row for model in args.tokenizers for row in steps(model, args.device)]
    timing.print_table(f"A step, in µs, with {torch.get_num_threads()} threads", rows)
    if args.plot:
        plot(rows, args.plot)
    timing.print_table("The first call, in ms", map(start_up, args.tokenizers))


if __name__ == "__main__":
    main()
