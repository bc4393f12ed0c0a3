"""Each model's turn: its thought and its tool call are free, and its prose is not."""

from functools import cache

import pytest

from support.region_reader import RegionReader, byte_vocabulary
from support.turns import CALL, TURNS
from support.vocabularies import real_vocabulary
from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.format_setting import parse_markers
from vllm_hangul_bias.automaton.formats import FORMATS
from vllm_hangul_bias.automaton.markers import vocabulary_markers
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.check.text import check_text

POLICY = "ko-strict, thinking=utf8"
# The fence is left open, and must not outlast the thought.
THOUGHT = "先想一下, then a plan.\n```py\nx"
FILE = "見積書_v7.xlsx"


def filled(text, thought=THOUGHT, prose="파일을 엽니다.", value=FILE):
    return text.replace("THOUGHT", thought).replace("PROSE", prose).replace("VALUE", value)


class Model:
    """Its vocabulary has the bytes and these control tokens."""

    def __init__(self, tokens, markers=None, reasoning_parser=None):
        self.reader = RegionReader(tokens, markers, reasoning_parser)
        self.ids = {name: [256 + nth] for nth, name in enumerate(tokens)}
        self.rules = Rules(build_masks(byte_vocabulary(tokens)), markers=self.reader.markers)

    def encode(self, text):
        return [i for item in self.reader.items(text) for i in self.ids.get(item) or item.encode()]

    def passes(self, text, prompt="", policy=POLICY):
        return passes(self.rules, self.encode(text), self.encode(f"`{FILE}`\n{prompt}"), policy)


def passes(rules, answer, prompt, policy=POLICY):
    matcher = Matcher(rules, parse_policy(policy + ", quote=code"), prompt)
    for token in answer:
        if matcher.bias_of(token) <= -1e4:
            return False
        matcher.accept([token])
    return True


@cache
def model_of(name):
    return Model(TURNS[name].tokens, None, TURNS[name].reasoning_parser)


@pytest.mark.parametrize("name", TURNS)
def test_a_whole_turn(name):
    turn, model = TURNS[name], model_of(name)
    assert model.reader.markers.names == turn.formats
    assert model.passes(filled(turn.text), turn.prompt)
    for stray in ("파일 見", "파일 open"):
        assert not model.passes(filled(turn.text, prose=stray), turn.prompt)
    if "VALUE" in turn.text:
        assert not model.passes(filled(turn.text, value="会"), turn.prompt)
        assert model.passes(filled(turn.text, value="\\u4f1a"), turn.prompt) != turn.is_json


def test_every_format_has_a_turn():
    tested = {name for turn in TURNS.values() for name in turn.formats.split(", ")}
    assert tested == {known.name for known in FORMATS}


@pytest.mark.parametrize("name", [name for name in TURNS if name != "Granite 3.2"])
def test_check_reads_the_same_turn_as_text(name):
    turn = TURNS[name]
    text = filled(turn.text, prose="파일 中", value="a")
    prompt = turn.prompt
    if name == "HyperCLOVA X Think":
        text, prompt = "<|im_start|>assistant" + text, ""
    found = [finding.text for finding in check_text(text, "ko, thinking=utf8", prompt)]
    assert found == ["中"] * turn.text.count("PROSE")


@pytest.mark.parametrize(
    ("name", "prompt", "text", "passes"),
    [
        ("gpt-oss", None, " to=functions.x<|channel|>commentary json<|message|>{}", True),
        ("gpt-oss", None, "<|channel|>final<|message|>답 analysis<|message|>先", False),
        ("Muse", None, " to=user<|message|>見", False),
        ("Muse", None, " to=self<|message|>先 to=user<|message|>先", False),
        ("Muse", None, " to=user<|message|>답 to=self 先", False),
        ("Solar Open", None, "<|content|>답 <|think|>先", False),
        ("Solar Open", None, "<|content|>```\n<|end|><|begin|>assistant<|content|>no", False),
        ("HyperCLOVA X Think", None, "\n답", True),
        ("HyperCLOVA X Think", None, "\n/think\n先", False),
        ("HyperCLOVA X Think", None, "\n답 assistant/think\n先", False),
        ("HyperCLOVA X Think", None, f" -> tool/function_call\n[{filled(CALL)}]", True),
        ("HyperCLOVA X Think", "<|im_start|>assistant/think\n", "先", True),
        ("HyperCLOVA X Think", "/think\n<|im_end|>\n<|im_start|>assistant\n", "先", False),
        ("EXAONE Deep", "[|assistant|]", "<thought>先</thought>답", True),
        ("EXAONE Deep", "[|assistant|]", "태그 <thought>先", False),
        ("EXAONE Deep", None, "</thought><thought>先", False),
        ("Granite 3.2", None, "Here's my thought process: 先 Here's my response: 답", True),
        ("Granite 3.2", None, "답 Here is my thought process: 先", False),
        ("Granite 3.3", None, "```xml\n<response>\n</response>\nstill code", True),
        ("Kimi K3", "<|open|>response<|sep|>", "<|open|>think<|sep|>先", False),
        ("Kimi K3", None, "先<|open|>response<|sep|>先", False),
    ],
)
def test_the_edges_of_a_format(name, prompt, text, passes):
    policy = POLICY if passes or not text.endswith("先") else "ko, thinking=utf8"
    prompt = TURNS[name].prompt if prompt is None else prompt
    assert model_of(name).passes(text, prompt, policy) == passes


def test_a_thought_can_end_in_plain_text_under_ko_strict():
    model, prompt = model_of("EXAONE Deep"), TURNS["EXAONE Deep"].prompt
    assert model.passes("생각</thought>답", prompt, "ko-strict")
    assert not model.passes("생각 plan", prompt, "ko-strict")


@pytest.mark.parametrize(
    ("tokens", "reasoning_parser", "names"),
    [
        (("[|endofturn|]", "<think>", "</think>"), None, "think"),
        (TURNS["Granite 3.3"].tokens, "granite", "granite-3.2, granite3"),
        (("<|im_start|>", "<|im_end|>", "<|end|>", "<|think|>"), None, "none"),
    ],
)
def test_no_thought_is_guessed_that_the_user_would_see(tokens, reasoning_parser, names):
    assert vocabulary_markers(byte_vocabulary(tokens), None, (), reasoning_parser).names == names


@pytest.mark.parametrize(
    ("name", "formats"), [("qwen", "think, hermes"), ("llama3", "llama3"), ("llama4", "llama4")]
)
def test_the_format_of_a_real_vocabulary(name, formats):
    assert vocabulary_markers(real_vocabulary(name)).names == formats


def test_granite_on_its_own_tokenizer_and_template():
    from transformers import AutoTokenizer

    name = "ibm-granite/granite-3.3-2b-instruct"
    tokenizer, rules = AutoTokenizer.from_pretrained(name), Rules.for_tokenizer(name)
    messages = [{"role": "user", "content": f"{FILE} 열어 줘"}]
    prompt = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, thinking=True, tokenize=False
    )
    assert "<think></think>" in prompt
    for prose, expected in (("파일을 엽니다.", True), ("파일 見", False)):
        answer = tokenizer.encode(filled(TURNS["Granite 3.3"].text, prose=prose))
        assert passes(rules, answer, tokenizer.encode(prompt)) == expected


OWN = {"thinking": ["<plan>\n", "</plan>"], "tool_call": ["<|go|>call:"], "json_arguments": True}


def test_the_setting_adds_a_format():
    model = Model(("<|go|>",), OWN)
    turn = '<plan>THOUGHT</plan>PROSE<|go|>call:open{"file": "VALUE"}'
    assert model.reader.markers.names == "custom"
    assert model.passes(filled(turn))
    assert not model.passes(filled(turn, prose="파일 見"))
    assert not model.passes(filled(turn, value="\\u4f1a"))
    assert not model.passes("태그 <plan>先", policy="ko, thinking=utf8")
    assert not Model(("<|go|>",)).passes(filled(turn))


def test_the_setting_names_a_format():
    turn = TURNS["Granite 3.2"]
    assert Model(turn.tokens, ["granite-3.2"]).passes(filled(turn.text))
    assert not Model(turn.tokens).passes(filled(turn.text))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("solar", "Unknown format 'solar'"),
        ("solar-open", r"needs the tokens <\|begin\|>"),
        (7, "a format's name, or an object"),
        ({}, "needs 'thinking' or 'tool_call'"),
        ({"thinkng": []}, "Did you mean 'thinking'"),
        ({"thinking": ["<a>"]}, "opening marker and the closing one"),
        ({"tool_call": "<a>"}, "closing one, if any"),
        ({"tool_call": [None]}, "is a list of"),
        ({"tool_call": ["\n"]}, "1 to 64 characters"),
        ({"tool_call": ["a" * 65]}, "1 to 64 characters"),
        ({"tool_call": ["<\ud800>"]}, "cannot be printed"),
        ({"tool_call": ["<a>"], "json_arguments": 1}, "true or false"),
        ({"thinking": ["<생각>", "</생각>"]}, "letters must be ASCII"),
        (["think"] * 5, "at most 4"),
    ],
)
def test_a_bad_setting(given, cause):
    with pytest.raises(ValueError, match=f"setting 'markers'.*{cause}"):
        vocabulary_markers(byte_vocabulary(()), None, parse_markers(given))
