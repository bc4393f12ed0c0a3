"""`hangul-bias try`: one prompt, answered without and with a policy."""

import argparse
import math

from rich.console import Console
from rich.text import Text

from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.check.broken import without_cut_character
from vllm_hangul_bias.tools.check.text import Auditor, Finding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a hub name or a folder")
    parser.add_argument("prompt", metavar="PROMPT")
    parser.add_argument("--policy", default="ko", help="default: %(default)s")
    parser.add_argument("--max-tokens", type=int, default=80, help="default: %(default)s")
    parser.add_argument("--temperature", type=float, default=0.0, help="default: 0, greedy")
    parser.add_argument("--seed", type=int, default=0, help="for both answers; default: 0")
    parser.add_argument("--trust-remote-code", action="store_true")


def run(args: argparse.Namespace) -> int:
    auditor = Auditor(parse_policy(args.policy))
    if args.max_tokens < 1:
        raise ValueError("--max-tokens must be at least 1.")
    if not 0 <= args.temperature < math.inf:
        raise ValueError("--temperature must be zero or more.")
    # Only now, so that a mistake above is reported at once.
    from vllm_hangul_bias.tools.local_model import LocalModel

    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    with Console(stderr=True).status("Loading the model"):
        model = LocalModel(args.model, trust_remote_code=args.trust_remote_code)
    if not model.is_chat_model:
        console.print("This is a base model, with no chat template. It continues the plain text.\n")
    for title, policy in (("Without a policy", "off"), (f"With {args.policy}", args.policy)):
        with Console(stderr=True).status("Generating"):
            (answer,) = model.answer(
                [args.prompt],
                policy,
                max_tokens=args.max_tokens,
                temperature=args.temperature,
                seed=args.seed,
            )
        text = without_cut_character(answer.text, is_cut_off=answer.is_cut_off)
        findings = auditor.findings(text, args.prompt)
        console.print(f"{printable(title)}: {_summary(findings)}", style="bold")
        console.print(_highlight(text, findings, in_colour=bool(console.color_system)))
        console.print()
    return 0


def _summary(findings: list[Finding]) -> str:
    count = sum(len(finding.text) for finding in findings)
    scripts = ", ".join(dict.fromkeys(finding.category for finding in findings))
    return f"{count} stray character{'s' * (count != 1)}" + (f" ({scripts})" if count else "")


def _highlight(text: str, findings: list[Finding], *, in_colour: bool) -> Text:
    shown, at = Text(), 0
    for start, stray, _ in findings:
        shown.append(printable(text[at:start], keep="\n\t"))
        shown.append(printable(stray) if in_colour else f"⟦{printable(stray)}⟧", "bold red reverse")
        at = start + len(stray)
    return shown.append(printable(text[at:], keep="\n\t"))
