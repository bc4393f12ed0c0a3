"""Start-up warns of thoughts and tool calls that no marker covers, and of nothing else."""

import pytest

from support.region_reader import byte_vocabulary
from support.turns import TURNS
from vllm_hangul_bias.automaton.format_setting import parse_markers
from vllm_hangul_bias.automaton.format_warnings import unknown_forms
from vllm_hangul_bias.automaton.markers import vocabulary_markers

CALLS = "{% for call in message.tool_calls %}"
OWN = {"thinking": ["<plan_think>", "</plan_think>"], "tool_call": ["<call>"]}


def warned(template=None, tokens=(), given=None, thinking=None, **parsers):
    markers = vocabulary_markers(
        byte_vocabulary(tokens), thinking, parse_markers(given), parsers.get("reasoning_parser")
    )
    warnings = unknown_forms(markers, template, **parsers)
    assert all("'markers'" in warning for warning in warnings)
    return [what for what in ("thoughts", "tool calls") for text in warnings if what in text]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, []),
        ({"template": "Think step by step. {{ messages[reasoning_index] }}"}, []),
        ({"template": "<plan_think>"}, ["thoughts"]),
        ({"template": "<|plamo:begin_think:plamo|>"}, ["thoughts"]),
        ({"template": "[THINK]"}, ["thoughts"]),
        ({"template": "{{ message.reasoning_content }}"}, ["thoughts"]),
        ({"template": "<think>"}, ["thoughts"]),
        ({"template": "<think>", "tokens": ("<think>", "</think>")}, []),
        ({"template": "<mm:think>", "tokens": ("<think>", "</think>")}, ["thoughts"]),
        ({"template": "<think>", "thinking": (b"<think>", b"</think>")}, []),
        ({"reasoning_parser": "hunyuan_a13b"}, ["thoughts"]),
        ({"reasoning_parser": "granite"}, []),
        ({"template": CALLS + "<call>"}, ["tool calls"]),
        ({"template": CALLS + "<tool_call>"}, []),
        ({"template": CALLS, "tool_parser": "llama3_json"}, []),
        ({"tool_parser": "apertus"}, ["tool calls"]),
        ({"tool_parser": "lfm2"}, ["tool calls"]),
        ({"tool_parser": "lfm2", "tokens": ("<|tool_call_start|>",)}, []),
        ({"tool_parser": "a_plugin", "template": CALLS + "<tool_call>"}, []),
        ({"template": "<plan_think>" + CALLS, "tool_parser": "x"}, ["thoughts", "tool calls"]),
        ({"template": "<plan_think>" + CALLS, "tool_parser": "x", "given": OWN}, []),
    ],
)
def test_warnings(arguments, expected):
    assert warned(**arguments) == expected


@pytest.mark.parametrize("model", TURNS)
def test_a_known_format_draws_no_warning(model):
    turn = TURNS[model]
    fields = "reasoning_content " * ("THOUGHT" in turn.text) + CALLS * ("VALUE" in turn.text)
    template = turn.prompt + turn.text + fields
    assert warned(template, turn.tokens, reasoning_parser=turn.reasoning_parser) == []
