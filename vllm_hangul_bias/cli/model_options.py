"""The options that say how to read a model's tokenizer, and what to apply to it."""

import argparse

from vllm_hangul_bias.categories.mask_file import load_masks
from vllm_hangul_bias.categories.masks import Masks, build_masks
from vllm_hangul_bias.tokenizer import Tokenizer, load_tokenizer
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

MODEL_HELP = "a hub name, a folder or a tokenizer file"


def add_tokenizer_options(
    parser: argparse.ArgumentParser, *, encodes: bool = True, has_encoding: bool = False
) -> None:
    """A command that `encodes` gets --split-pattern, and --encoding unless it `has_encoding`."""
    parser.add_argument(
        "--trust-remote-code", action="store_true", help="run the model's own tokenizer code"
    )
    parser.set_defaults(split_pattern=None)
    if encodes:
        parser.add_argument(
            "--split-pattern",
            metavar="REGEX",
            help="how an unknown tiktoken rank file splits text; or llama3, llama4 or qwen",
        )
    if encodes and not has_encoding:
        parser.add_argument(
            "--encoding", help="of the text files, such as cp949 (default: UTF-8, or marked UTF-16)"
        )


def tokenizer_of(model: str, args: argparse.Namespace) -> Tokenizer:
    return load_tokenizer(
        model, trust_remote_code=args.trust_remote_code, split_pattern=args.split_pattern
    )


def add_masks_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--masks", metavar="FILE", help="a mask file, for policies with ids.NAME")


def masks_of(vocabulary: Vocabulary, args: argparse.Namespace) -> Masks:
    return load_masks(args.masks, vocabulary) if args.masks else build_masks(vocabulary)
