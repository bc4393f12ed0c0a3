"""`hangul-bias export`: write a policy as a static list for another engine."""

import argparse
import sys
from collections.abc import Iterator

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.cli import model_options
from vllm_hangul_bias.cli.number_options import at_least
from vllm_hangul_bias.cli.outputs import check_outputs
from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.files import write_atomically
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tokenizer import tokenizer_files
from vllm_hangul_bias.tools.export import formats
from vllm_hangul_bias.tools.export.bias import static_bias
from vllm_hangul_bias.tools.export.leaks import Leaks, find_leaks
from vllm_hangul_bias_kernels import tables as t

VLLM_CAP = 1024
OPENAI_CAP = 1024
# For each format: the most ids that its engine takes, and what a longer list does.
CAPS = {
    "vllm": (VLLM_CAP, "A longer logit_bias can end a vLLM server."),
    "openai": (OPENAI_CAP, "OpenAI's API refuses a longer logit_bias."),
}
LISTED_LEAKS = 6
EXAMPLES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=model_options.MODEL_HELP)
    parser.add_argument("--policy", required=True, help="such as ko, or hangul=1.2")
    parser.add_argument(
        "--format",
        choices=("vllm", "openai", "llama.cpp", "ids"),
        default="vllm",
        help="a logit_bias object (default), the same in integers, llama.cpp's list, or plain ids",
    )
    parser.add_argument("--which", choices=formats.GROUPS, help="the ids that --format ids lists")
    parser.add_argument(
        "--cap",
        metavar="N",
        type=at_least(1),
        help=f"refuse a list of more ids (default: {VLLM_CAP:,} for vllm and openai, else no cap)",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    model_options.add_masks_option(parser)
    model_options.add_tokenizer_options(parser, encodes=False)


def run(args: argparse.Namespace) -> int:
    policy = parse_policy(args.policy)
    if args.which and args.format != "ids":
        raise ValueError("--which goes with --format ids.")
    check_outputs([args.output], [*tokenizer_files(args.model), args.masks])
    vocabulary = model_options.tokenizer_of(args.model, args).vocabulary
    rules = Rules(model_options.masks_of(vocabulary, args))
    bias = static_bias(rules, policy)
    groups = formats.groups_of(bias)
    sizes = ", ".join(f"{len(groups[name]):,} {name}" for name in formats.GROUPS[:3])
    report = [f"Of {len(bias):,} ids: {sizes}."]
    has_bans = True
    if args.format == "ids":
        which = args.which or _only_group(bias)
        written = formats.plain_ids(groups[which])
        report.append(f"The list holds only the {which} ids, and no weights.")
        has_bans = which in ("banned", "allowed")
    elif args.format == "openai":
        written = formats.logit_bias_object(bias, integers=True)
        if written != formats.logit_bias_object(bias):
            report.append("OpenAI takes integers, so the weights are rounded.")
    elif args.format == "vllm":
        written = formats.logit_bias_object(bias)
    else:
        written = formats.llama_cpp_list(bias)
    report.append(_check_cap(written.size, args))
    if not policy.is_off:
        unbanned = ["Can still leak: anything, since this list bans nothing."]
        report += _describe(find_leaks(rules, policy, bias)) if has_bans else unbanned
        report.append("A static list also weighs code, tool calls and thinking as prose.")
    if policy.drift:
        report.append("It leaves out drift, which acts only on an answer's first letter.")

    if args.output:
        write_atomically(args.output, written.text)
        report.insert(0, f"Wrote {args.output}")
    else:
        sys.stdout.write(written.text)
    print(*map(printable, report), sep="\n", file=sys.stderr)
    return 0


def _only_group(bias: np.ndarray) -> str:
    # Every policy bans the few tokens that are never UTF-8, so they do not count as a group.
    groups = formats.groups_of(np.where(bias <= t.BROKEN, 0, bias))
    used = [name for name in formats.GROUPS[:3] if len(groups[name])]
    if len(used) > 1:
        raise ValueError(
            f"Plain ids carry no weights, and this policy has {' and '.join(used)} ids. "
            "Choose with --which, or use another --format."
        )
    return used[0] if used else "banned"


def _check_cap(size: int, args: argparse.Namespace) -> str:
    """Return the report's line on the list's length; raise ValueError if it is over the cap."""
    engine_cap, danger = CAPS.get(args.format, (None, "No cap was checked; --cap N checks one."))
    cap = args.cap or engine_cap
    if cap is None:
        return f"The list has {size:,} ids. {danger}"
    if size > cap:
        raise ValueError(
            f"The list has {size:,} ids, over the cap of {cap:,}, so nothing was written. "
            + ("" if args.cap else f"{danger} For vLLM, use the plugin. ")
            + f"For an engine that takes this many, give --cap {size}."
        )
    fits = f"The list has {size:,} ids, and fits the cap of {cap:,}."
    is_risky = engine_cap and size > engine_cap
    return f"{fits} The usual cap is {engine_cap:,}. {danger}" if is_risky else fits


def _describe(leaks: Leaks) -> Iterator[str]:
    if leaks.fragments:
        yield f"Can still leak: broken characters, from {leaks.fragments:,} open byte fragments."
    if leaks.spellable:
        yield "Can still leak: banned characters that those fragments spell."
    elif leaks.banned:
        yield "No banned character can be spelled."
    for category, leaked in list(leaks.spellable.items())[:LISTED_LEAKS]:
        examples = "" if category == "unprintable" else f", such as {leaked[:EXAMPLES]}"
        yield f"  {category}: {len(leaked):,} of {leaks.banned[category]:,}{examples}"
    if rest := list(leaks.spellable.values())[LISTED_LEAKS:]:
        yield f"  {len(rest)} more categories: {sum(map(len, rest)):,}"
