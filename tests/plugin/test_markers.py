"""The markers agree with the source of vLLM's own parsers."""

import re
from pathlib import Path

import pytest

from vllm_hangul_bias.automaton.markers import Role, known_roles

vllm = pytest.importorskip("vllm")
SOURCE = Path(vllm.__file__).parent
THINK, TOOL = (Role.THINK, Role.END_THINK), (Role.TOOL, Role.END_TOOL)


def source(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in SOURCE.glob(pattern))


@pytest.mark.parametrize(
    ("family", "markers", "roles"),
    [
        ("qwen3", ("<think>", "</think>", "<tool_call>", "</tool_call>"), THINK + TOOL),
        ("hermes", ("<tool_call>", "</tool_call>"), TOOL),
        ("deepseek_r1", ("<think>", "</think>"), THINK),
        ("deepseekv3", ("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"), TOOL),
        ("deepseek_v4", ("｜DSML｜",), (Role.TOOL,)),
        ("llama", ("<|python_start|>", "<|python_end|>", "<|python_tag|>"), (*TOOL, Role.TOOL)),
        ("gemma4", ("<|channel>", "<channel|>"), (Role.NAMED_THINK, Role.END_THINK)),
        ("gemma4", ("<|tool_call>", "<tool_call|>"), TOOL),
        ("functiongemma", ("<start_function_call>", "<end_function_call>"), TOOL),
        ("harmony", ("<|start|>", "<|channel|>"), (Role.HEADER, Role.HEADER)),
        ("harmony", ("<|message|>", "<|end|>"), (Role.END_HEADER, Role.END_THINK)),
    ],
)
def test_a_family_uses_these_markers(family, markers, roles):
    text = source(*(f"{folder}/{family}*.py" for folder in ("parser", "reasoning", "tool_parsers")))
    assert [marker for marker in markers if marker not in text] == []
    assert tuple(known_roles()[marker] for marker in markers) == roles


def test_qwen_takes_a_function_with_no_marker_around_it():
    assert all(
        f'"{marker}"' in source("parser/qwen3.py") for marker in ("<function=", "</function>")
    )


def test_mistral_takes_its_markers_from_its_own_library():
    from mistral_common.tokens.tokenizers.base import SpecialTokens

    names = ("begin_think", "end_think", "tool_calls")
    assert tuple(known_roles()[SpecialTokens[name].value] for name in names) == (*THINK, Role.TOOL)
    assert "SpecialTokens.begin_think" in source("parser/mistral.py", "reasoning/mistral*.py")


def test_korean_models_have_no_parser_of_their_own():
    """They are served with the Qwen, DeepSeek or Hermes parsers. A new one needs its markers."""
    korean = "exaone|clova|solar|kanana"
    assert re.search(korean, source("model_executor/models/registry.py"))
    assert not re.search(korean, source("reasoning/__init__.py", "tool_parsers/__init__.py"), re.I)
