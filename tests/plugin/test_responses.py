"""A report goes into a stream's last event, and nothing else about the stream changes."""

import asyncio
from types import SimpleNamespace

import pytest

pytest.importorskip("vllm")

from vllm_hangul_bias.vllm.overrides import overrides_in
from vllm_hangul_bias.vllm.reports import Report, summary
from vllm_hangul_bias.vllm.requests import Heading
from vllm_hangul_bias.vllm.responses import _with_report

FIELD = ',"hangul_bias":{"policy":"ko, allow=契","overrides":2}'
FIRST, LAST, DONE = 'data: {"a":"}\\n\\n"}\n\n', 'data: {"b":{}}\n\n', "data: [DONE]\n\n"
REPORTED = 'data: {"b":{}' + FIELD + "}\n\n"
START, END = object(), object()


def relay(*script):
    """Return what was sent, and how much of it was out before each of the script's steps."""
    reports, sent, progress = [], [], []

    async def engine():
        for step in script:
            progress.append(len(sent))
            if step is START:
                reports.append(Report("id", Heading("m", "ko", "ko, allow=契", False), 1, 1))
            elif step is END:
                reports[-1].unfinished_choices, reports[0].overrides = 0, 3 - len(reports)
            else:
                yield step

    async def client():
        async for chunk in _with_report(engine(), reports):
            sent.append(chunk.decode())

    asyncio.run(client())
    return "".join(sent), progress


@pytest.mark.parametrize(
    ("script", "sent"),
    [
        ((START, FIRST, END, LAST, DONE), FIRST + REPORTED + DONE),
        ((START, END, FIRST, ": ping\n\n", LAST.encode()), FIRST + ": ping\n\n" + REPORTED),
        ((START, END, FIRST + LAST + DONE), FIRST + REPORTED + DONE),
        # Two turns, as with a built-in tool.
        ((START, END, FIRST, START, FIRST, END, LAST), FIRST + FIRST + REPORTED),
        # An error cuts the engine short.
        ((START, FIRST, LAST, DONE), FIRST + LAST + DONE),
        ((START, END, FIRST, START, DONE), FIRST + DONE),
    ],
)
def test_the_last_event_has_the_final_count(script, sent):
    assert relay(*script)[0] == sent


def test_nothing_waits_while_the_engine_writes():
    assert relay(START, FIRST, FIRST, END, LAST)[1] == [0, 0, 1, 2, 2]


@pytest.mark.parametrize(
    ("policy", "steps", "overrides"),
    [
        ("ko", [(~0b101, 3), (~0b110, 2), (~0, 1)], 3),
        ("ko", [(~1, 1), (7, 1), (0, 0)], 1),  # NaNs, and an abort
        ("ko", [(~1, 1), (0, 1)], None),
        ("off", [(0, 1)], 0),
    ],
)
def test_a_count_that_was_lost_is_null_and_not_zero(policy, steps, overrides):
    report = Report("id", Heading("m", "custom", policy, False), 0)
    for number, tokens in steps:
        step = SimpleNamespace(num_nans_in_logits=number, new_token_ids=[5] * tokens)
        report.add(overrides_in(step))
    assert summary([report]) == {"policy": policy, "overrides": overrides}
