"""The formats agree with the source of vLLM's own parsers."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from support.releases import since
from vllm_hangul_bias.automaton.formats import FORMATS, hides_thoughts

vllm = pytest.importorskip("vllm")
SOURCE = Path(vllm.__file__).parent
FORMAT = {known.name: known for known in FORMATS}


def source(family):
    folders = ("parser", "reasoning", "tool_parsers")
    paths = (path for folder in folders for path in SOURCE.glob(f"{folder}/{family}*.py"))
    return "".join(path.read_text() for path in paths)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("think", "deepseek_r1"),
        ("hermes", "qwen3"),
        ("deepseek", "deepseekv3"),
        ("dsml", "deepseek_v4"),
        ("gemma4", "gemma4"),
        ("functiongemma", "functiongemma"),
        ("granite3", "granite"),
        ("granite-3.2", "granite"),
        pytest.param("kimi-k2", "kimi_k2", marks=since(25, "a parser that reads all of them")),
        ("kimi-k3", "kimi_k3"),
        ("liquid", "lfm2"),
        ("minimax-m2", "minimax_m2"),
        ("seed", "seed_oss"),
        ("cohere", "cohere_command"),
        ("internlm", "internlm"),
        ("harmony", "harmony"),
        pytest.param("muse", "muse", marks=since(33, "a parser that reads all of them")),
    ],
)
def test_a_parser_reads_the_formats_markers(name, family):
    text = source(family)
    if not text:
        pytest.skip("this vLLM has no such parser")
    markers = [marker.strip() for marker, _ in FORMAT[name].markers()]
    # Muse's parser reads a recipient's name apart from the token that follows it.
    words = [marker.removeprefix("to=").removesuffix("<|message|>") or marker for marker in markers]
    assert [word for word in words if word not in text] == []


def test_llamas_parsers_read_its_call_markers():
    text = source("llama")
    assert all(marker in text for name in ("llama3", "llama4") for marker in FORMAT[name].call)


def test_mistral_takes_its_markers_from_its_own_library():
    from mistral_common.tokens.tokenizers.base import SpecialTokens

    names = ("begin_think", "end_think", "tool_calls")
    mistral = FORMAT["mistral"]
    assert tuple(SpecialTokens[name].value for name in names) == mistral.think + mistral.call
    assert "SpecialTokens.begin_think" in source("mistral")


@pytest.mark.parametrize("name", ["minimax_m2_append_think", "deepseek_r1"])
def test_a_thought_is_free_only_if_the_parser_keeps_it_from_the_user(name):
    from vllm.reasoning import ReasoningParserManager

    tokenizer = SimpleNamespace(get_vocab=lambda: {"<think>": 1, "</think>": 2})
    parser = ReasoningParserManager.get_reasoning_parser(name)(tokenizer)
    _, content = parser.extract_reasoning("先算</think>답", None)
    assert hides_thoughts(name) == ("先算" not in content)
