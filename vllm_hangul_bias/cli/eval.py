"""`hangul-bias eval`: measure policies on your own model."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from vllm_hangul_bias.cli.number_options import at_least
from vllm_hangul_bias.cli.outputs import check_outputs, plain_console
from vllm_hangul_bias.cli.source_options import add_source_options, source_of
from vllm_hangul_bias.cli.terminal import printable
from vllm_hangul_bias.files import write_atomically
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.evaluate import page, plan, report
from vllm_hangul_bias.tools.evaluate.comparison import Column, compare
from vllm_hangul_bias.tools.evaluate.journal import Journal
from vllm_hangul_bias.tools.evaluate.plan import Arm, Batch, Question
from vllm_hangul_bias.tools.evaluate.prompts import read_prompts
from vllm_hangul_bias.tools.evaluate.replies import Backend, Failure, Reply
from vllm_hangul_bias.tools.evaluate.scoring import Judge

# Set by `eval` itself, so that each policy gets the same request.
_OWN_KEYS = {"model", "messages", "seed", "temperature", "max_tokens", "stream", "n", "hangul_bias"}
_DTYPES = ("float32", "bfloat16", "float16")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs="?", metavar="MODEL", help="a transformers model, or a server's name for one"
    )
    add = parser.add_argument_group("policies").add_argument
    add("--policy", action="append", help="compared with off; repeat for more (default: ko)")
    add("--sweep", metavar="NAME=W,W", help="vary one weight of the last policy: latin=0,-2,-4")
    add("--judge", metavar="POLICY", help="what counts as stray (default: the policies' language)")

    prompts = parser.add_argument_group("prompts")
    prompts.add_argument("--prompts", metavar="FILE", help="lines, JSON(L) or CSV (default: ours)")
    add_source_options(prompts, "prompt")
    prompts.add_argument("--limit", type=at_least(1), metavar="N", help="use the first N only")

    add = parser.add_argument_group("sampling").add_argument
    add("--samples", type=at_least(1), default=1, metavar="N", help="for each prompt (default: 1)")
    add("--seed", type=int, default=0, help="(default: 0)")
    add("--temperature", type=at_least(0, float), default=0.7, help="(default: 0.7)")
    add("--max-tokens", type=at_least(1), default=256, metavar="N", help="(default: 256)")
    add("--concurrency", type=at_least(1), default=8, metavar="N", help="at once (default: 8)")

    add = parser.add_argument_group("local model").add_argument
    add("--dtype", choices=_DTYPES, help="(default: the model's own, but float32 on a CPU)")
    add("--trust-remote-code", action="store_true", help="run the model's own code")

    add = parser.add_argument_group("server").add_argument
    add("--base-url", metavar="URL", help="an OpenAI-compatible server, as http://HOST:PORT/v1")
    add("--api-key-env", metavar="NAME", help="the key's variable (default: OPENAI_API_KEY)")
    add("--extra-body", metavar="JSON", help="more request fields, such as top_p")
    add("--timeout", type=at_least(0.01, float), default=600, help="seconds (default: 600)")
    add("--retries", type=at_least(0), default=3, metavar="N", help="(default: 3)")

    add = parser.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("eval-answers.jsonl"),
        metavar="FILE",
        help="keeps every answer; a rerun resumes from it (default: %(default)s)",
    )
    add("--html", type=Path, metavar="FILE", help="the figures, and the answers side by side")
    add("--plot", type=Path, metavar="FILE", help="the sweep as SVG")
    add("--csv", type=Path, metavar="FILE", help="each answer with its verdicts")
    add("--json", action="store_true", help="print one JSON object in place of the table")
    parser.epilog = "Exits 1 if a request failed or a policy was not kept, and 2 on bad input."


def run(args: argparse.Namespace) -> int:
    arms = plan.plan_arms(args.policy or ["ko"], args.sweep)
    judge_spec = args.judge or plan.language_of(arms)
    judge = Judge(parse_policy(judge_spec))
    prompts = (
        read_prompts(source_of(args.prompts, args)) if args.prompts else plan.built_in_prompts()
    )
    _check_outputs(args)
    backend = _server(args) if args.base_url is not None else _local_model(args)
    batch_size = 1 if args.base_url else args.concurrency
    batches = plan.plan_batches(prompts[: args.limit], args.samples, args.seed, batch_size)
    journal = Journal(args.output, backend.settings)
    _ask_the_rest(backend, arms, batches, journal)

    questions = [question for batch in batches for question in batch]
    columns = compare(arms, questions, journal, judge)
    settings = backend.settings | {"seed": args.seed, "judge": judge_spec}
    if args.json:
        print(json.dumps(report.summary_object(columns, settings), indent=2))
    else:
        _print_table(columns)
    warnings = report.warnings(columns)
    for warning in warnings:
        _note(warning)
    if args.html:
        write_atomically(args.html, page.comparison_page(columns, questions, settings))
    if args.plot:
        write_atomically(args.plot, page.sweep_plot(columns))
    if args.csv:
        write_atomically(args.csv, report.answers_csv(columns, questions))
    return 1 if warnings else 0


def _check_outputs(args: argparse.Namespace) -> None:
    if args.plot and not (args.sweep and args.plot.suffix.lower() == ".svg"):
        raise ValueError("--plot draws a sweep as SVG: give --sweep, and a name that ends in .svg.")
    outputs = (args.output, args.html, args.plot, args.csv)
    check_outputs((str(path) for path in outputs if path), [args.prompts])


def _server(args: argparse.Namespace) -> Backend:
    from vllm_hangul_bias.tools.evaluate.server_backend import ServerBackend

    if args.dtype:
        raise ValueError("--dtype is for a local model. A server has chosen its own.")
    if args.api_key_env and args.api_key_env not in os.environ:
        # The value is not shown: it may be the key itself, given by mistake.
        raise ValueError("--api-key-env takes the name of an environment variable that is set.")
    return ServerBackend(
        base_url=args.base_url,
        api_key=os.environ.get(args.api_key_env or "OPENAI_API_KEY", "").strip(),
        model=args.model,
        max_tokens=args.max_tokens,
        temperature=args.temperature,
        extra_body=_extra_body(args.extra_body or "{}"),
        concurrency=args.concurrency,
        timeout=args.timeout,
        retries=args.retries,
    )


def _extra_body(text: str) -> dict[str, Any]:
    try:
        body = json.loads(text)
    except ValueError as error:
        raise ValueError(f"--extra-body is not JSON: {error}.") from None
    if not isinstance(body, dict) or not isinstance(body.get("vllm_xargs", {}), dict):
        raise ValueError('--extra-body and its vllm_xargs are objects, as in {"top_p": 0.9}.')
    if taken := _OWN_KEYS & body.keys():
        raise ValueError(f"--extra-body cannot hold {', '.join(sorted(taken))}: eval sets that.")
    return body


def _local_model(args: argparse.Namespace) -> Backend:
    if not args.model:
        raise ValueError("Name a transformers model, or a server with --base-url.")
    if args.extra_body:
        raise ValueError("--extra-body is for a server, and needs --base-url.")
    from vllm_hangul_bias.tools.evaluate.local_backend import LocalBackend

    return LocalBackend(
        args.model, args.max_tokens, args.temperature, args.trust_remote_code, args.dtype
    )


def _ask_the_rest(
    backend: Backend, arms: Sequence[Arm], batches: Sequence[Batch], journal: Journal
) -> None:
    pending = {
        arm: [batch for batch in batches if not all(journal.reply(arm, one) for one in batch)]
        for arm in arms
    }
    total = sum(map(len, batches))
    done = {arm: total - sum(map(len, pending[arm])) for arm in arms}
    if any(done.values()):
        _note(f"Reusing {sum(done.values()):,} answers from {journal.path}.")
    unfinished = [arm for arm in arms if pending[arm]]
    if not unfinished:
        return
    backend.verify(unfinished)
    bars = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*bars, console=Console(stderr=True)) as progress:
        tasks = {
            arm: progress.add_task(escape(printable(arm.spec)), total=total, completed=done[arm])
            for arm in unfinished
        }

        def keep(arm: Arm, question: Question, outcome: Reply | Failure) -> None:
            journal.keep(arm, question, outcome)
            progress.advance(tasks[arm])

        try:
            # One policy at a time: in a mixed batch, each would pay for the others.
            for arm in unfinished:
                backend.ask(arm, pending[arm], partial(keep, arm))
        except ConnectionError as error:
            _note(f"Stopped. {error}")
        except KeyboardInterrupt:
            _note(f"The answers so far are in {journal.path}. The same command resumes.")
            raise


def _print_table(columns: Sequence[Column]) -> None:
    table = Table(caption="Below each figure: its 95% confidence interval", show_lines=True)
    table.add_column(overflow="fold")
    for column in columns:
        table.add_column(Text(printable(column.arm.spec)), justify="right", overflow="fold")
    for label, cells in report.summary_rows(columns):
        texts = (Text.assemble(figure, (f"\n{bounds}".rstrip(), "dim")) for figure, bounds in cells)
        table.add_row(label, *texts)
    plain_console().print(table)


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)
