"""`hangul-bias eval`: measure policies on your own model."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from functools import partial
from itertools import islice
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
from vllm_hangul_bias.tools.check.language import own_scripts
from vllm_hangul_bias.tools.check.text import Judge
from vllm_hangul_bias.tools.evaluate import page, plan, report
from vllm_hangul_bias.tools.evaluate.apis import limit_keys
from vllm_hangul_bias.tools.evaluate.backend import Backend
from vllm_hangul_bias.tools.evaluate.comparison import Column, compare
from vllm_hangul_bias.tools.evaluate.journal import Journal
from vllm_hangul_bias.tools.evaluate.pairs import HARMS
from vllm_hangul_bias.tools.evaluate.plan import Arm, Batch, Question
from vllm_hangul_bias.tools.evaluate.replies import Failure, Reply
from vllm_hangul_bias.tools.evaluate.verdict import headline, verdict_on
from vllm_hangul_bias.tools.readers.limits import TOO_DEEP, is_too_deep
from vllm_hangul_bias.tools.readers.requests import read_requests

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
    add("--judge", metavar="POLICY", default="auto", help="what counts as stray (default: auto)")

    prompts = parser.add_argument_group("prompts")
    prompts.add_argument("--prompts", metavar="FILE", help="prompts or requests (default: ours)")
    add_source_options(prompts, "prompt")
    prompts.add_argument("--limit", type=at_least(1), metavar="N", help="use the first N only")

    add = parser.add_argument_group(
        "sampling", "These replace a request's own options."
    ).add_argument
    add("--samples", type=at_least(1), default=1, metavar="N", help="for each prompt (default: 1)")
    add("--seed", type=int, help="(default: 0)")
    add("--temperature", type=at_least(0, float), help="(for a bare prompt: 0.7)")
    add("--max-tokens", type=at_least(1), metavar="N", help="(for a bare prompt: 256)")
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
    add("--html", type=Path, metavar="FILE", help="the verdict, and the answers side by side")
    add("--plot", type=Path, metavar="FILE", help="the sweep as SVG")
    add("--csv", type=Path, metavar="FILE", help="each answer with its verdicts")
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    parser.epilog = "Exits 1 if a request failed or a policy was not kept, and 2 on bad input."


def run(args: argparse.Namespace) -> int:
    arms = plan.plan_arms(args.policy or ["ko"], args.sweep)
    judge = Judge(parse_policy(args.judge))
    if not (judge.policy.is_auto or own_scripts(judge.policy)):
        raise ValueError("Drift needs a language: build --judge on auto, or a preset such as ko.")
    requests = read_requests(source_of(args.prompts, args)) if args.prompts else None
    used = list(islice(requests or plan.built_in_requests(), args.limit))
    _check_outputs(args)
    if args.prompts and (left_out := dict.fromkeys(name for one in used for name in one.left_out)):
        _note(f"In {_prompts_name(args)}, but not sent: {', '.join(left_out)}.")
    is_local = args.base_url is None
    backend = _local_model(args) if is_local else _server(args)
    sampling = plan.Sampling(
        args.temperature, args.max_tokens, args.seed, fills_all=is_local or not args.prompts
    )
    batches = plan.plan_batches(used, args.samples, sampling, args.concurrency if is_local else 1)
    journal = Journal(args.output, backend.settings)
    batches = _without_refused(backend, arms, batches, journal, are_built_in=not args.prompts)
    _ask_the_rest(backend, arms, batches, journal)

    questions = [question for batch in batches for question in batch]
    columns = compare(arms, questions, journal, judge)
    settings = backend.settings | _shared_sampling(questions)
    settings |= {"seed": args.seed or 0, "judge": args.judge, "prompts": _prompts_name(args)}
    # The files come first, since a closed pipe, as after `| head`, ends the command.
    if args.html:
        write_atomically(args.html, page.comparison_page(columns, questions, settings))
    if args.plot:
        write_atomically(args.plot, page.sweep_plot(columns))
    if args.csv:
        write_atomically(args.csv, report.answers_csv(columns, questions))
    warnings = report.warnings(columns)
    for warning in warnings:
        _note(warning)
    if args.json:
        print(json.dumps(report.summary_object(columns, settings), indent=2))
    else:
        _print_results(columns, are_built_in=not args.prompts)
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
        extra_body=_extra_body(args.extra_body or "{}"),
        concurrency=args.concurrency,
        timeout=args.timeout,
        retries=args.retries,
    )


def _extra_body(text: str) -> dict[str, Any]:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"--extra-body is not JSON: {error}.") from None
    if is_too_deep(body, len(text)):
        raise ValueError(f"--extra-body: {TOO_DEEP}")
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

    return LocalBackend(args.model, args.trust_remote_code, args.dtype)


def _prompts_name(args: argparse.Namespace) -> str:
    return Path(args.prompts).name if args.prompts else "built-in"


def _shared_sampling(questions: Sequence[Question]) -> dict[str, Any]:
    """Return each option that all requests have alike, and None for one that differs."""
    bodies = [(question.request.api, question.body) for question in questions]
    options = {
        "temperature": [body.get("temperature") for _, body in bodies],
        "max_tokens": [body.get(limit_keys(api, body)[0]) for api, body in bodies],
    }
    return {
        name: values[0] if values.count(values[0]) == len(values) else None
        for name, values in options.items()
    }


def _unanswered(batches: Sequence[Batch], arms: Sequence[Arm], journal: Journal) -> list[Batch]:
    """A batch is asked whole, so that its answers meet the same chance each time."""
    return [
        batch
        for batch in batches
        if not all(journal.reply(arm, question) for arm in arms for question in batch)
    ]


def _without_refused(
    backend: Backend,
    arms: Sequence[Arm],
    batches: list[Batch],
    journal: Journal,
    *,
    are_built_in: bool,
) -> list[Batch]:
    """Stop at a request of the user's that the model cannot take. Leave out one of ours."""
    open_questions = [one for batch in _unanswered(batches, arms, journal) for one in batch]
    refused = backend.refusals(open_questions) if open_questions else {}
    if not refused:
        return batches
    question, reason = next(iter(refused.items()))
    count = len({one.request.line for one in refused})
    kept = [[one for one in batch if one not in refused] for batch in batches]
    if are_built_in and any(kept):
        _note(f"Leaving out {count} of the built-in prompts. {reason}")
        return [batch for batch in kept if batch]
    advice = "Take that out of the file"
    if "server" not in backend.settings:
        advice += ", or serve the model and give --base-url"
    raise ValueError(
        f"{question.request.file}, line {question.request.line}: {reason.rstrip('.')}. {advice}. "
        f"Requests that cannot be asked: {count:,}."
    )


def _ask_the_rest(
    backend: Backend, arms: Sequence[Arm], batches: Sequence[Batch], journal: Journal
) -> None:
    pending = {arm: _unanswered(batches, [arm], journal) for arm in arms}
    total = sum(map(len, batches))
    done = {arm: total - sum(map(len, pending[arm])) for arm in arms}
    if any(done.values()):
        _note(f"Reusing {sum(done.values()):,} answers from {journal.path}.")
    unfinished = [arm for arm in arms if pending[arm]]
    if not unfinished:
        return
    backend.verify(unfinished, [question for batch in batches for question in batch])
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


def _print_results(columns: Sequence[Column], *, are_built_in: bool) -> None:
    console = plain_console()
    if columns[1:]:
        title = "Benefit and harm, against no policy"
        console.print(_table(title, columns[1:], report.paired_rows(columns)))
    console.print(_table("All answers, with 95% intervals", columns, report.rate_rows(columns)))
    for column in columns[1:]:
        console.print(printable(f"{column.arm.spec}: {verdict_on(column, columns[0]).text}"))
    if are_built_in:
        console.print("The built-in prompts provoke faults. Give your own with --prompts.")
    console.print(printable(f"Verdict: {headline(columns)}"), style="bold")


def _table(title: str, columns: Sequence[Column], rows: list[report.Row]) -> Table:
    table = Table(title=title)
    table.add_column(overflow="fold")
    for column in columns:
        table.add_column(Text(printable(column.arm.spec)), justify="right", overflow="fold")
    for name, label, cells in rows:
        texts = (Text.assemble(figure, (f"\n{bounds}".rstrip(), "dim")) for figure, bounds in cells)
        table.add_row("  " * (name in HARMS) + label, *texts)
    return table


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)
