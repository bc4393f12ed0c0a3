"""The options that say how to read a file of answers or prompts."""

import argparse

from vllm_hangul_bias.tools.readers.rows import FORMATS, Source


def add_source_options(parser: argparse._ActionsContainer, holding: str) -> None:
    parser.add_argument(
        "--field", metavar="NAME", help=f"the column, key or dotted path that holds the {holding}"
    )
    parser.add_argument(
        "--format",
        choices=FORMATS,
        help="text: the file is one text; lines: each line is (default: from the file)",
    )
    parser.add_argument("--encoding", help="such as cp949 (default: UTF-8, or marked UTF-16)")
    parser.add_argument("--sheet", metavar="NAME", help="a workbook's one sheet (default: all)")


def source_of(path: str, args: argparse.Namespace) -> Source:
    return Source(path, args.field, args.format, args.encoding, args.sheet)
