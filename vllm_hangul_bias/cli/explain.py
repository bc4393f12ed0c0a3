"""`hangul-bias explain`: show a text token by token, and why a token is refused."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from rich import box
from rich.table import Table

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.cli import model_options
from vllm_hangul_bias.cli.outputs import plain_console, show_progress
from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.analyze.census import Census
from vllm_hangul_bias.tools.explain import ExplainedToken, Explainer, explain
from vllm_hangul_bias.tools.readers.id_lists import parse_ids
from vllm_hangul_bias.tools.readers.text_files import open_text

# Models pad their logits past the tokenizer's end, though never by this much.
MAX_PADDING = 8192
# Fewer tokens than this are judged in about a second.
LONG_WORK = 2000
MOST_REMEDIES = 10
# A terminal this wide has room for every column in full.
ROOMY = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=model_options.MODEL_HELP)
    # With nargs="?", argparse would refuse `MODEL --policy ko TEXT`.
    parser.add_argument("text", metavar="TEXT", help="the text to explain").required = False
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--ids", nargs="+", help="token ids in place of TEXT, such as 9,120,31")
    source.add_argument("--file", help="a text file in place of TEXT; - is standard input")
    parser.add_argument("--policy", help="show each token's bias under this policy, and its cause")
    parser.add_argument("--prompt", default="", help="the prompt that the text answers")
    parser.add_argument(
        "--reasoning-parser", action="store_true", help="judge as a server that has one does"
    )
    parser.add_argument("--grammar", action="store_true", help="judge as structured output")
    parser.add_argument("--json", action="store_true", help="print a JSON list, not a table")
    model_options.add_masks_option(parser)
    model_options.add_tokenizer_options(parser)


def run(args: argparse.Namespace) -> int:
    if (args.text, args.ids, args.file).count(None) != 2:
        raise ValueError("Give one of TEXT, --ids and --file.")
    policy = None if args.policy is None else parse_policy(args.policy)
    if policy and policy.is_auto and not args.prompt.strip():
        raise ValueError("auto takes the language from the prompt. Give it with --prompt.")
    text = args.text or ""
    if args.file is not None:
        with open_text(args.file, args.encoding) as file:
            text = file.read().removesuffix("\n")
    try:
        (text + args.prompt).encode()
    except UnicodeEncodeError:
        raise ValueError("The text is not UTF-8. Give it with --file and --encoding.") from None
    tokenizer = model_options.tokenizer_of(args.model, args)
    ids, prompt = tokenizer.encode([text, args.prompt]) if text or args.prompt else ([], [])
    if args.ids is not None:
        ids = _given_ids(args.ids, len(tokenizer.vocabulary))

    masks = model_options.masks_of(tokenizer.vocabulary, args)
    explainer = None
    if policy:
        rules = Rules(masks, reasoning_parser=args.reasoning_parser)
        grammar = Grammar.AFTER_THINKING if args.reasoning_parser else Grammar.ALWAYS
        grammar = grammar if args.grammar else Grammar.NONE
        explainer = Explainer(policy, partial(Matcher, rules, prompt=prompt, grammar=grammar))
    ran = str(explainer.matcher.policy) if explainer else None
    explained = explain(ids, Census(masks), explainer)
    tokens = list(show_progress(explained, len(ids), label="Explaining", long=LONG_WORK))
    if args.json:
        print(json.dumps([{**asdict(token), "policy": ran} for token in tokens]))
        return 0
    if policy and policy.is_auto:
        print(printable(f"For this prompt, auto becomes: {ran}"))
    _print_table(tokens, judged=policy is not None)
    _print_remedies(tokens, has_prompt=bool(args.prompt))
    return 0


def _given_ids(words: list[str], vocab_size: int) -> list[int]:
    try:
        ids = parse_ids(" ".join(words))
    except ValueError as error:
        raise ValueError(f"--ids: {error}") from error
    if max(ids, default=0) >= vocab_size + MAX_PADDING:
        raise ValueError(f"--ids has {max(ids)}, and this tokenizer's last id is {vocab_size - 1}.")
    return ids


def _print_table(tokens: Sequence[ExplainedToken], *, judged: bool) -> None:
    console = plain_console()
    # On a narrow terminal, padding and bytes give way, so that names stay in one piece.
    padding, max_widths = ((0, 1), {}) if console.width >= ROOMY else (0, {"bytes": 8})
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=padding)
    names = ["id", "token", "bytes", "forms", "categories", *(["bias", "cause"] if judged else [])]
    for name in names:
        table.add_column(
            name,
            justify="right" if name in ("id", "bias") else "left",
            overflow="fold",
            max_width=max_widths.get(name),
        )
    for token in tokens:
        cells = [
            str(token.id),
            printable(token.text).replace(" ", "␣"),
            token.bytes,
            printable(token.forms),
            ", ".join(token.categories),
            "refused" if token.refused else f"{token.bias:+g}" if token.bias else "0",
            ", ".join(_with_preset(cause, token) for cause in token.causes),
        ]
        table.add_row(*cells[: len(names)], style="red" if token.refused else None)
    console.print(table)
    refused = f", {sum(token.refused for token in tokens):,} refused" if judged else ""
    console.print(f"{len(tokens):,} token{'s' * (len(tokens) != 1)}{refused}.")


def _with_preset(cause: str, token: ExplainedToken) -> str:
    return f"preset {token.presets[cause]}: {cause}" if cause in token.presets else cause


def _print_remedies(tokens: Sequence[ExplainedToken], *, has_prompt: bool) -> None:
    remedies = list(dict.fromkeys(tuple(token.allowed_by) for token in tokens if token.allowed_by))
    for additions in remedies[:MOST_REMEDIES]:
        ids = dict.fromkeys(str(token.id) for token in tokens if token.allowed_by == [*additions])
        choices = " or ".join(f"'{addition}'" for addition in additions)
        print(printable(f"To allow {', '.join(ids)}, add {choices} to the policy."))
    if len(remedies) > MOST_REMEDIES:
        print("--json says the same of the other refused tokens.")
    if remedies and not has_prompt:
        print("A foreign name may also pass if the prompt holds it. Give that with --prompt.")
