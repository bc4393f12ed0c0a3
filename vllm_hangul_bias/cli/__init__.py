"""The `hangul-bias` command. Each command's module has `add_arguments` and `run`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.extras import MissingExtraError, naming_missing_extras
from vllm_hangul_bias.version import __version__

# Only the chosen command's module is imported, so the others' libraries cost nothing.
COMMANDS = {
    "try": ("try_", "show a model's answer without and with a policy"),
    "masks": ("masks", "write a tokenizer's mask file"),
    "analyze": ("analyze", "compare how well tokenizers hold Korean"),
    "explain": ("explain", "show a text token by token, and why a token is refused"),
    "export": ("export", "write a policy as a static list for another engine"),
    "check": ("check", "audit saved answers"),
    "eval": ("eval", "measure policies on your own model"),
}
BAD_INPUT = 2
INTERRUPTED = 130
CLOSED_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A CP949 or ASCII console cannot show every character that a command reports.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with naming_missing_extras():
            args = _parse(list(sys.argv[1:] if argv is None else argv))
            return args.run(args)
    except BrokenPipeError:
        # The reader has gone, as after `| head`. Python would fail again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except (ValueError, OSError, MissingExtraError) as error:
        print(f"hangul-bias: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="hangul-bias", description="Keep a language model's answers in Korean."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{module_name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(argv)
