"""`hangul-bias check`: audit saved answers, with no model."""

import argparse
import heapq
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

import msgspec

from vllm_hangul_bias.cli.number_options import at_least
from vllm_hangul_bias.cli.source_options import add_source_options, source_of
from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.check.files import Place, Places, check_file
from vllm_hangul_bias.tools.check.text import Judge
from vllm_hangul_bias.tools.check.totals import Summary, Totals
from vllm_hangul_bias.tools.readers.text_files import STANDARD_INPUT

_SPOOL_BYTES = 1 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="plain text, JSON(L), CSV, Excel or Parquet; - is standard input",
    )
    parser.add_argument(
        "--policy", default="ko", help="what is banned; auto follows each prompt (default: ko)"
    )
    add_source_options(parser, "answer")
    parser.add_argument(
        "--prompt-field", metavar="NAME", help="where the prompt is (default: under a usual name)"
    )
    parser.add_argument("--by", metavar="FIELD", help="also total by this field, such as model")
    parser.add_argument(
        "--max-findings",
        type=at_least(0),
        metavar="N",
        help="list only the first N findings and N quotations; the totals count them all",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.epilog = (
        "Exits 0 when clean, 1 on findings and 2 on bad input. Drift is always counted, and "
        "is a finding under a policy that has drift, such as ko-prefer or auto."
    )


def run(args: argparse.Namespace) -> int:
    if not args.files and sys.stdin.isatty():
        raise ValueError("Name a file of answers, or pipe one in.")
    judge, summary = Judge(parse_policy(args.policy)), Summary(args.by)
    fails_on_drift = bool(judge.policy.drift)
    if args.json:
        _print_json(_places(args, judge, summary), summary)
    else:
        _print_places(_places(args, judge, summary))
        _print_summary(summary, fails_on_drift=fails_on_drift)
    totals = summary.totals
    return int(any((totals.with_banned, totals.with_broken, fails_on_drift and totals.with_drift)))


def _places(args: argparse.Namespace, judge: Judge, summary: Summary) -> Iterator[Places]:
    """Yield the places to list. When they run out, `summary` covers every file."""
    room = dict.fromkeys(
        Places._fields, sys.maxsize if args.max_findings is None else args.max_findings
    )
    try:
        for path in args.files or [STANDARD_INPUT]:
            for places in check_file(source_of(path, args), judge, summary, args.prompt_field):
                for name, listed in places._asdict().items():
                    del listed[room[name] :]
                    room[name] -= len(listed)
                yield places
    except MemoryError:
        # A traceback would exit with 1, which means that there are findings.
        raise ValueError("A record is too large for the memory that is free.") from None
    if summary.groups.keys() == {None}:
        raise ValueError(f"No record has a value for --by {args.by}.")


def _print_places(batches: Iterator[Places]) -> None:
    for findings, quoted in batches:
        for place in quoted:
            place.category = f"quoted {place.category}"
        for place in heapq.merge(findings, quoted, key=lambda at: at.line):
            print(_describe(place))


def _describe(place: Place) -> str:
    call = None if place.tool is None else f"tool call {place.tool}".strip()
    labels = ", ".join(filter(None, [place.id and f"id {place.id}", call]))
    context = f"{place.before}⟦{place.text}⟧{place.after}" + (f"  ({labels})" if labels else "")
    return printable(f"{place.file}:{place.line}: {place.category}: {context}")


def _print_summary(summary: Summary, *, fails_on_drift: bool) -> None:
    for (file, field, prompt_field), count in summary.fields_read.items():
        read = f"{count:,} from {field}" if field else f"{count:,} as plain text"
        print(printable(f"Read in {file}: {read}; prompt: {prompt_field or 'none'}"))
    totals = summary.totals
    print(f"Texts: {totals.texts:,}")
    print(f"With a banned character: {_share(totals.with_banned, totals)}")
    print(f"With a broken character: {_share(totals.with_broken, totals)}")
    is_excused = totals.with_drift and not fails_on_drift
    note = "; --policy ko-prefer or auto lists them as findings" if is_excused else ""
    print(f"With a drifted line: {_share(totals.with_drift, totals)}{note}")
    print(f"With a character quoted from the prompt: {_share(totals.with_quoted, totals)}")
    if counts := totals.texts_by_category.most_common():
        print("Texts by category:", ", ".join(f"{name} {count:,}" for name, count in counts))
    if totals.without_text:
        print(f"Not counted, for having no text or tool call: {totals.without_text:,}")
    if summary.by:
        print(printable(f"By {summary.by}:"))
    for value, group in summary.groups.items():
        shares = (
            f"{name} {_share(getattr(group, f'with_{name}'), group)}"
            for name in ("banned", "broken", "drift", "quoted")
        )
        name = "(none)" if value is None else value
        print(printable(f"  {name}: texts {group.texts:,}, {', '.join(shares)}"))


def _share(count: int, totals: Totals) -> str:
    return f"{count:,} ({count / totals.texts:.1%})" if totals.texts else "0"


def _print_json(batches: Iterator[Places], summary: Summary) -> None:
    # The lists wait in files, so that memory stays constant and bad input prints nothing.
    with ExitStack() as stack:
        lists = {
            name: stack.enter_context(tempfile.SpooledTemporaryFile(_SPOOL_BYTES, "w+"))
            for name in Places._fields
        }
        for places in batches:
            for file, listed in zip(lists.values(), places, strict=True):
                if listed:
                    items = json.dumps(msgspec.to_builtins(listed))[1:-1]
                    file.write((",\n" if file.tell() else "\n") + items)
        read = [{**where._asdict(), "texts": n} for where, n in summary.fields_read.items()]
        report = {**vars(summary.totals), "read": read}
        if summary.by:
            report["groups"] = [{"value": key, **vars(of)} for key, of in summary.groups.items()]
        sys.stdout.write(json.dumps(report).removesuffix("}"))
        for name, file in lists.items():
            sys.stdout.write(f', "{name}": [')
            file.seek(0)
            shutil.copyfileobj(file, sys.stdout)
            sys.stdout.write("]")
        print("}")
