"""`hangul-bias analyze`: compare how well tokenizers hold Korean."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

from rich import box
from rich.table import Table
from rich.text import Text

from vllm_hangul_bias.cli.model_options import MODEL_HELP, add_tokenizer_options, tokenizer_of
from vllm_hangul_bias.cli.number_options import at_least
from vllm_hangul_bias.cli.outputs import check_outputs, plain_console, show_progress
from vllm_hangul_bias.cli.source_options import add_source_options, source_of
from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.files import write_atomically
from vllm_hangul_bias.tokenizer import tokenizer_files
from vllm_hangul_bias.tools.analyze import token_editor
from vllm_hangul_bias.tools.analyze.comparison import comparison
from vllm_hangul_bias.tools.analyze.measure import Analysis, analyze
from vllm_hangul_bias.tools.analyze.model_names import short_names
from vllm_hangul_bias.tools.analyze.texts import SAMPLE, read_texts
from vllm_hangul_bias.tools.analyze.verdict import verdict

PRINTED_SCRIPTS = 10
# Fewer lines than this are encoded in a moment.
LONG_WORK = 20_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="*", help=MODEL_HELP)
    text = parser.add_mutually_exclusive_group()
    text.add_argument(
        "--text", metavar="FILE", help="measure cost on this Korean text, table or log"
    )
    text.add_argument(
        "--parallel",
        metavar=("KO", "EN"),
        nargs=2,
        help="measure cost on a Korean text and its English, line for line",
    )
    parser.add_argument("--html", metavar="FILE", help="write a page with charts and every token")
    parser.add_argument("--json", action="store_true", help="print one model's analysis as JSON")
    add_source_options(parser, "text")
    add_tokenizer_options(parser, has_encoding=True)
    editor = parser.add_argument_group(
        "Llama4 Token Editor's options",
        f"--model_id or --output_file also writes {' and '.join(token_editor.ID_FILES)} here.",
    )
    editor.add_argument("--model_id", metavar="MODEL", help=MODEL_HELP)
    editor.add_argument(
        "--output_file", metavar="FILE", help=f"default: {token_editor.ANALYSIS_FILE}"
    )
    editor.add_argument(
        "--min_token_id", metavar="ID", type=at_least(0), default=0, help="leave out lower ids"
    )


def run(args: argparse.Namespace) -> int:
    models = args.models + ([] if args.model_id is None else [args.model_id])
    as_editor = args.model_id is not None or args.output_file is not None
    if not models:
        raise ValueError(f"Name a MODEL: {MODEL_HELP}.")
    if len(models) > 1 and (args.json or as_editor):
        raise ValueError(f"--json, --model_id and --output_file take one model, not {len(models)}.")
    text_files = args.parallel or ([] if args.text is None else [args.text])
    json_file = args.output_file or token_editor.ANALYSIS_FILE
    editor_files = [json_file, *token_editor.ID_FILES] if as_editor else []
    model_files = [file for model in models for file in tokenizer_files(model)]
    check_outputs([args.html, *editor_files], [*text_files, *model_files])
    if not text_files and (args.field or args.format):
        raise ValueError("--field and --format go with --text or --parallel.")
    texts = read_texts(*(source_of(file, args) for file in text_files)) if text_files else SAMPLE

    analyses = [
        analyze(
            printable(model),
            tokenizer_of(model, args),
            texts,
            name=printable(name),
            min_token_id=args.min_token_id,
            track=partial(show_progress, label=f"Encoding with {name}", long=LONG_WORK),
        )
        for model, name in zip(models, short_names(models), strict=True)
    ]
    files = {}
    if as_editor:
        files = {json_file: token_editor.analysis_json(analyses[0])}
        files |= token_editor.id_files(analyses[0])
    if args.html:
        from vllm_hangul_bias.tools.analyze.page import analysis_page

        files[args.html] = analysis_page(analyses)
    for name, content in files.items():
        write_atomically(name, content)
        print(f"Wrote {printable(name)}", file=sys.stderr)
    if args.json:
        print(token_editor.analysis_json(analyses[0]))
    else:
        _print_table(analyses)
    return 0


def _print_table(analyses: Sequence[Analysis]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(overflow="fold")
    for analysis in analyses:
        table.add_column(Text(analysis.name), justify="right", overflow="fold")
    for title, rows in comparison(analyses, PRINTED_SCRIPTS).items():
        table.add_row(title, style="bold")
        for label, cells in rows.items():
            table.add_row(f"  {label}", *cells)
    console = plain_console()
    console.print(*verdict(analyses))
    console.print(printable(f"Cost is measured on {analyses[0].cost.text}."))
    console.print(table)
