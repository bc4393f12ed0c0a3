"""`hangul-bias masks`: write a tokenizer's mask file."""

import argparse

from vllm_hangul_bias.categories.mask_file import save_masks
from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.cli.model_options import MODEL_HELP, add_tokenizer_options, tokenizer_of
from vllm_hangul_bias.cli.outputs import check_outputs
from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.tokenizer import tokenizer_files
from vllm_hangul_bias.tools.readers.id_lists import read_id_list


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("-o", "--output", metavar="FILE", required=True)
    parser.add_argument(
        "--category",
        metavar="NAME=FILE",
        action="append",
        default=[],
        help="a list of token ids, which policies then call ids.NAME; may be repeated",
    )
    parser.add_argument("--encoding", help="of the lists, if not UTF-8 or UTF-16")
    add_tokenizer_options(parser, encodes=False)


def run(args: argparse.Namespace) -> int:
    check_outputs([args.output], tokenizer_files(args.model))
    id_lists: dict[str, list[int]] = {}
    for given in args.category:
        name, _, path = given.partition("=")
        if not path:
            raise ValueError(f"--category takes NAME=FILE, not {given!r}.")
        if name in id_lists:
            raise ValueError(f"The list name {name!r} is given twice.")
        check_outputs([args.output], [path])
        id_lists[name] = read_id_list(path, args.encoding)
    vocabulary = tokenizer_of(args.model, args).vocabulary
    masks = build_masks(vocabulary, id_lists)
    save_masks(masks, args.output)
    print(f"Wrote {printable(args.output)}: {len(vocabulary):,} tokens.")
    for name, ids in id_lists.items():
        kept = masks.mask(f"ids.{name.lower()}").sum()
        dropped = len(set(ids)) - kept
        note = f" ({dropped:,} control tokens left out: they take no weight)" if dropped else ""
        print(f"ids.{name.lower()}: {kept:,} tokens{note}")
    return 0
