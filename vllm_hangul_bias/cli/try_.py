"""`hangul-bias try`: one prompt, answered without and with a policy."""

import argparse
import math

from rich.console import Console
from rich.text import Text

from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.policy.conversation import Turn
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.check.text import BROKEN, Finding, Judge, Report, without_cut_character

# How each kind of mark is shown: its style in colour, and its brackets without.
_STRAY, _QUOTED = ("bold red reverse", "⟦{}⟧"), ("cyan underline", "⟨{}⟩")
_DRIFT_MARK = "[drift] "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a hub name or a folder")
    parser.add_argument("prompt", metavar="PROMPT")
    parser.add_argument("--policy", default="auto", help="default: %(default)s")
    parser.add_argument("--max-tokens", type=int, default=80, help="default: %(default)s")
    parser.add_argument("--temperature", type=float, default=0.0, help="default: 0, greedy")
    parser.add_argument("--seed", type=int, default=0, help="for both answers; default: 0")
    parser.add_argument("--trust-remote-code", action="store_true")


def run(args: argparse.Namespace) -> int:
    judge, conversation = Judge(parse_policy(args.policy)), (Turn("user", args.prompt),)
    judge.require_prompt(conversation)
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
    chosen = args.policy
    if judge.policy.is_auto:
        chosen += f" ({judge.report('', conversation).policy})"
    for title, policy in (("Without a policy", "off"), (f"With {chosen}", args.policy)):
        with Console(stderr=True).status("Generating"):
            (answer,) = model.answer(
                [args.prompt],
                policy,
                max_tokens=args.max_tokens,
                temperature=args.temperature,
                seed=args.seed,
            )
        text = without_cut_character(answer.text, is_cut_off=answer.is_cut_off)
        report = judge.report(text, conversation)
        console.print(f"{printable(title)}: {_summary(report)}", style="bold")
        console.print(_highlight(text, report, in_colour=bool(console.color_system)))
        console.print()
    return 0


def _summary(report: Report) -> str:
    stray = [finding for finding in report.findings if finding.category != BROKEN]
    broken = sum(len(finding.text) for finding in report.findings if finding.category == BROKEN)
    parts = [_characters(stray, "stray character")]
    if broken:
        parts.append(_counted(broken, "broken character"))
    if report.quoted:
        parts.append(_characters(report.quoted, "quoted character"))
    if report.drifted_lines:
        parts.append(_counted(len(report.drifted_lines), "drifted line"))
    return ", ".join(parts)


def _characters(findings: list[Finding], noun: str) -> str:
    count = _counted(sum(len(finding.text) for finding in findings), noun)
    scripts = ", ".join(dict.fromkeys(finding.category for finding in findings))
    return f"{count} ({scripts})" if findings else count


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _highlight(text: str, report: Report, *, in_colour: bool) -> Text:
    marks = [(run, _STRAY) for run in report.findings] + [(run, _QUOTED) for run in report.quoted]
    shown, at = Text(), 0
    for run, (style, brackets) in sorted(marks):
        shown.append(printable(text[at : run.start], keep="\n\t"))
        marked = printable(run.text, keep="\n")
        shown.append(marked if in_colour else brackets.format(marked), style)
        at = run.end_in(text)
    lines = shown.append(printable(text[at:], keep="\n\t")).split("\n", allow_blank=True)
    for index in report.drifted_lines:
        lines[index] = Text.assemble((_DRIFT_MARK, "bold yellow"), lines[index])
    return Text("\n").join(lines)
