"""`hangul-bias check`: audit saved answers, with no model."""

import argparse
import json
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from itertools import islice

from vllm_hangul_bias.cli.number_options import at_least
from vllm_hangul_bias.cli.source_options import add_source_options, source_of
from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.check.files import Place, Totals, check_file
from vllm_hangul_bias.tools.check.text import Auditor
from vllm_hangul_bias.tools.readers.text_files import STANDARD_INPUT

_SPOOL_BYTES = 1 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="plain text, JSON(L) or CSV; - is standard input"
    )
    parser.add_argument("--policy", default="ko", help="what counts as banned (default: ko)")
    add_source_options(parser, "answer")
    parser.add_argument(
        "--prompt-field", metavar="NAME", help="where the prompt is, for the policy's `quote`"
    )
    parser.add_argument(
        "--max-findings",
        type=at_least(0),
        metavar="N",
        help="list only the first N findings; the totals count them all",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.epilog = "Exits 0 when clean, 1 on findings and 2 on bad input."


def run(args: argparse.Namespace) -> int:
    if not args.files and sys.stdin.isatty():
        raise ValueError("Name a file of answers, or pipe one in.")
    auditor, totals = Auditor(parse_policy(args.policy)), Totals()
    places = (
        place
        for path in args.files or [STANDARD_INPUT]
        for place in check_file(source_of(path, args), auditor, totals, args.prompt_field)
    )
    (_print_json if args.json else _print_text)(_first(places, args.max_findings), totals)
    return 1 if totals.with_banned or totals.with_broken else 0


def _first(places: Iterator[Place], count: int | None) -> Iterator[Place]:
    yield from islice(places, count)
    deque(places, maxlen=0)  # the totals need the rest read too


def _print_text(places: Iterator[Place], totals: Totals) -> None:
    for place in places:
        context = f"{place.before}⟦{place.text}⟧{place.after}"
        print(printable(f"{place.file}:{place.line}: {place.category}: {context}"))
    print(f"Texts: {totals.texts:,}")
    for kind, count in (("banned", totals.with_banned), ("broken", totals.with_broken)):
        print(f"With a {kind} character: {count:,} ({count / totals.texts:.1%})")
    if counts := totals.texts_by_category.most_common():
        print("Texts by category:", ", ".join(f"{name} {count:,}" for name, count in counts))
    if totals.without_text:
        print(f"Not counted, for having no text (failed, or a tool call): {totals.without_text:,}")


def _print_json(places: Iterator[Place], totals: Totals) -> None:
    # Spooled, so that memory stays constant and bad input prints no half of an object.
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, "w+") as findings:
        for index, place in enumerate(places):
            findings.write(("," if index else "") + "\n" + json.dumps(place._asdict()))
        findings.seek(0)
        sys.stdout.write(json.dumps(vars(totals)).removesuffix("}") + ', "findings": [')
        shutil.copyfileobj(findings, sys.stdout)
        print("]}")
