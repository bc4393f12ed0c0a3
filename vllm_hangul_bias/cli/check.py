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
from vllm_hangul_bias.tools.check.files import Place, Summary, Totals, check_file
from vllm_hangul_bias.tools.check.text import Auditor
from vllm_hangul_bias.tools.readers.text_files import STANDARD_INPUT

_SPOOL_BYTES = 1 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="plain text, JSON(L), CSV, Excel or Parquet; - is standard input",
    )
    parser.add_argument("--policy", default="ko", help="what counts as banned (default: ko)")
    add_source_options(parser, "answer")
    parser.add_argument(
        "--prompt-field", metavar="NAME", help="where the prompt is (default: under a usual name)"
    )
    parser.add_argument("--by", metavar="FIELD", help="also total by this field, such as model")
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
    summary = Summary(args.by)
    (_print_json if args.json else _print_text)(_places(args, summary), summary)
    return 1 if summary.totals.with_banned or summary.totals.with_broken else 0


def _places(args: argparse.Namespace, summary: Summary) -> Iterator[Place]:
    """Yield the findings to list. When they run out, `summary` covers every file."""
    auditor = Auditor(parse_policy(args.policy))
    places = (
        place
        for path in args.files or [STANDARD_INPUT]
        for place in check_file(source_of(path, args), auditor, summary, args.prompt_field)
    )
    try:
        yield from islice(places, args.max_findings)
        deque(places, maxlen=0)
    except MemoryError:
        # A traceback would exit with 1, which means that there are findings.
        raise ValueError("A record is too large for the memory that is free.") from None
    if summary.groups.keys() == {None}:
        raise ValueError(f"No record has a value for --by {args.by}.")


def _print_text(places: Iterator[Place], summary: Summary) -> None:
    for place in places:
        call = None if place.tool is None else f"tool call {place.tool}".strip()
        labels = ", ".join(filter(None, [place.id and f"id {place.id}", call]))
        context = f"{place.before}⟦{place.text}⟧{place.after}" + (f"  ({labels})" if labels else "")
        print(printable(f"{place.file}:{place.line}: {place.category}: {context}"))
    for (file, field, prompt_field), count in summary.readings.items():
        read = f"{count:,} from {field}" if field else f"{count:,} as plain text"
        print(printable(f"Read in {file}: {read}; prompt: {prompt_field or 'none'}"))
    totals = summary.totals
    print(f"Texts: {totals.texts:,}")
    print(f"With a banned character: {_share(totals.with_banned, totals)}")
    print(f"With a broken character: {_share(totals.with_broken, totals)}")
    if counts := totals.texts_by_category.most_common():
        print("Texts by category:", ", ".join(f"{name} {count:,}" for name, count in counts))
    if totals.without_text:
        print(f"Not counted, for having no text or tool call: {totals.without_text:,}")
    if summary.by:
        print(printable(f"By {summary.by}:"))
    for value, group in summary.groups.items():
        banned, broken = _share(group.with_banned, group), _share(group.with_broken, group)
        name = "(none)" if value is None else value
        print(printable(f"  {name}: texts {group.texts:,}, banned {banned}, broken {broken}"))


def _share(count: int, totals: Totals) -> str:
    return f"{count:,} ({count / totals.texts:.1%})" if totals.texts else "0"


def _print_json(places: Iterator[Place], summary: Summary) -> None:
    # The findings wait in a file, so that memory stays constant and bad input prints nothing.
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, "w+") as findings:
        for index, place in enumerate(places):
            findings.write(("," if index else "") + "\n" + json.dumps(place._asdict()))
        findings.seek(0)
        read = [{**where._asdict(), "texts": count} for where, count in summary.readings.items()]
        report = {**vars(summary.totals), "read": read}
        if summary.by:
            report["groups"] = [{"value": key, **vars(of)} for key, of in summary.groups.items()]
        sys.stdout.write(json.dumps(report).removesuffix("}") + ', "findings": [')
        shutil.copyfileobj(findings, sys.stdout)
        print("]}")
