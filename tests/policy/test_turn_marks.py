import importlib.util
import json
from functools import cache
from pathlib import Path

import pytest

from support.shared_data import ROOT
from support.vocabularies import mistral_file
from vllm_hangul_bias.policy.conversation import Turn, conversation_of
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.policy.reading import read_prompt
from vllm_hangul_bias.policy.turn_marks import TurnMarks, learn_turn_marks
from vllm_hangul_bias.tokenizer.live import vocabulary_of

# Model-written templates in the shapes of these families.
TEMPLATES = {
    "llama": r"""<|begin_of_text|><|start_header_id|>system<|end_header_id|>{{ '\n\n' }}
{%- if tools %}{{ 'Environment: ipython\n' }}{% endif %}
{{- 'Knowledge ends: December 2023\nToday: ' + (today or '26 Jul 2024') + '\n\n' }}
{%- if messages[0].role == 'system' %}{{ messages[0].content }}{% endif %}<|eot_id|>
{%- for m in messages if m.role != 'system' %}<|start_header_id|>
{{- 'ipython' if m.role == 'tool' else m.role }}<|end_header_id|>{{ '\n\n' }}
{%- if loop.first and tools %}Call one of these functions, in JSON.{{ '\n\n' }}
{%- for t in tools %}{{ t | tojson(indent=4) + '\n\n' }}{% endfor %}{% endif %}
{%- if m.tool_calls %}{{ m.tool_calls[0].function | tojson }}<|eom_id|>
{%- else %}{{ m.content }}<|eot_id|>{% endif %}{% endfor %}
{%- if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>{{ '\n\n' }}
{%- endif %}""",
    "qwen": r"""{%- if tools or messages[0].role == 'system' %}{{ '<|im_start|>system\n' }}
{%- if messages[0].role == 'system' %}{{ messages[0].content }}{% endif %}
{%- if tools %}{{ '\n\n# Tools\n\nThese functions are yours to call:\n<tools>' }}
{%- for t in tools %}{{ '\n' + t | tojson }}{% endfor %}
{{- '\n</tools>\n\nWrite each call as {"name": <name>} in English.' }}{% endif %}
{{- '<|im_end|>\n' }}{% endif %}
{%- for m in messages if not (loop is defined) and m.role != 'system' %}
{%- if m.role == 'tool' %}
{{- '<|im_start|>user\n<tool_response>\n' + m.content + '\n</tool_response>' }}
{%- else %}{{ '<|im_start|>' + m.role + '\n' + m.content }}
{%- for c in m.tool_calls %}{{ '<tool_call>\n' + c.function | tojson + '\n</tool_call>' }}
{%- endfor %}{% endif %}{{ '<|im_end|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n<think>\n' }}{% endif %}""",
    "gemma": r"""<bos>{%- for m in messages if m.role != 'system' %}
{%- if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('Alternate') }}
{%- endif %}<start_of_turn>{{ 'user\n' if m.role == 'user' else 'model\n' }}
{%- if loop.first and messages[0].role == 'system' %}{{ messages[0].content + '\n\n' }}{% endif %}
{{- m.content + '<end_of_turn>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<start_of_turn>model\n' }}{% endif %}""",
    "gpt-oss": r"""<|start|>system<|message|>{{ 'You are a model.\nCurrent date: ' }}
{{- (today or '2025-08-05') + '\n\nReasoning: medium' }}<|end|>
{%- if tools or messages[0].role == 'system' %}<|start|>developer<|message|>
{%- if messages[0].role == 'system' %}{{ '# Instructions\n\n' + messages[0].content + '\n\n' }}
{%- endif %}{% if tools %}{{ '# Tools\n\nnamespace functions {\n' }}{% for t in tools %}
{{- '// ' + t.function.description + '\ntype ' + t.function.name + ' = () => any;\n' }}
{%- endfor %}}{% endif %}<|end|>{% endif %}
{%- for m in messages if m.role != 'system' %}<|start|>
{%- if m.role == 'user' %}user<|message|>{{ m.content }}<|end|>
{%- elif m.role == 'tool' %}functions.{{ m.name }} to=assistant<|channel|>commentary<|message|>
{{- m.content }}<|end|>
{%- elif m.tool_calls %}assistant to=functions.{{ m.tool_calls[0].function.name }}<|channel|>
{{- 'commentary' }}<|message|>{{ m.tool_calls[0].function.arguments | tojson }}<|call|>
{%- else %}assistant<|channel|>final<|message|>{{ m.content }}<|end|>{% endif %}{% endfor %}
{%- if add_generation_prompt %}<|start|>assistant{% endif %}""",
    "plain": r"""{%- for m in messages %}{{ m.role | title }}{{ ': ' + m.content + '\n\n' }}
{%- endfor %}{% if add_generation_prompt %}Assistant:{% endif %}""",
}
TEMPLATES["qwen"] = TEMPLATES["qwen"].replace("not (loop is defined) and ", "")
ADDED = [
    *(f"<|{name}|>" for name in ("begin_of_text", "start_header_id", "end_header_id", "eot_id")),
    *(f"<|{name}|>" for name in ("eom_id", "start", "message", "end", "channel", "call")),
    *("<bos>", "<start_of_turn>", "<end_of_turn>", "<|image_pad|>", "<|AUDIO|>", "<think>"),
    *("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"),
]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MISTRAL = {
    "mistral-v1": "tokenizer.model.v1",
    "mistral-v3": "mistral_instruct_tokenizer_240323.model.v3",
    "mistral-v7": "mistral_instruct_tokenizer_241114.model.v7",
    "tekken": "tekken_240911.json",
}
WITH_TOOLS = ["granite", "llama", "qwen", "gpt-oss", "mistral-v7"]
ROLES_APART = [*WITH_TOOLS, "smol", "vllm-chatml", "plain"]
EVERY = [*ROLES_APART, "gemma", "mistral-v1", "mistral-v3", "tekken"]
FUNCTION = {"name": "look", "description": "일본어로 검색한다. 東京", "parameters": {}}
TOOLS = [{"type": "function", "function": FUNCTION}]


def vllm_template(name):
    folder = Path(importlib.util.find_spec("vllm").origin).parent / "transformers_utils"
    return (folder / "chat_templates" / f"template_{name}.jinja").read_text()


@cache
def tokenizer_and_vocabulary(name):
    from transformers import AutoTokenizer, MistralCommonBackend

    if name in MISTRAL:
        tokenizer = MistralCommonBackend(mistral_file(MISTRAL[name]))
    elif name == "granite":
        tokenizer = AutoTokenizer.from_pretrained("ibm-granite/granite-4.0-350m")
    else:
        tokenizer = AutoTokenizer.from_pretrained(SMOL)
        tokenizer.add_tokens(ADDED, special_tokens=True)
    return tokenizer, vocabulary_of(tokenizer)


@cache
def model(name):
    """A function that renders messages, and the marks."""
    template = vllm_template(name[5:]) if name.startswith("vllm-") else TEMPLATES.get(name)
    tokenizer, vocabulary = tokenizer_and_vocabulary("smol" if template else name)
    given = {"chat_template": template} if template else {}

    def render(messages, **options):
        options = {"add_generation_prompt": True, "return_dict": False} | given | options
        ids = tokenizer.apply_chat_template(messages, **options)
        return b"".join(vocabulary.tokens[i] for i in ids).decode()

    return render, learn_turn_marks(tokenizer, vocabulary, template)


def chat(*turns):
    """Messages from pairs of role and text, with the call that a tool's result needs."""
    messages = []
    for role, text in turns:
        message = {"role": role, "content": text}
        if role == "tool":
            call = {"name": "look", "arguments": {"n": 1}}
            if messages[-1]["role"] == "user":
                messages.append({"role": "assistant", "content": ""})
            messages[-1]["tool_calls"] = [{"id": "abcdefghi", "type": "function", "function": call}]
            message |= {"tool_call_id": "abcdefghi", "name": "look"}
        messages.append(message)
    return messages


def spoken(conversation):
    return [(turn.role, turn.text) for turn in conversation if turn.role in ("system", "user")]


@pytest.mark.parametrize("name", EVERY)
def test_turns_come_back_without_the_templates_words(name):
    render, marks = model(name)
    turns = [("user", "안녕\n\n하세요"), ("assistant", "네"), ("user", "佐藤 부장은?")]
    prompt = render(chat(*turns))
    conversation, prefill_start = marks.split(prompt)
    assert [(role, text.removeprefix("final\n")) for role, text, _ in conversation] == turns
    assert prompt[prefill_start:] == ("<think>\n" if name == "qwen" else "")


@pytest.mark.parametrize("name", EVERY)
def test_a_system_prompt_is_its_own_turn_or_part_of_the_users(name):
    render, marks = model(name)
    turns = [("system", "친절하게 답하세요."), ("user", "Hello")]
    merged = [("user", "친절하게 답하세요.\n\nHello")]
    found = spoken(marks.split(render(chat(*turns))).conversation)
    assert found == (turns if name in ROLES_APART else merged)


@pytest.mark.parametrize("name", EVERY)
def test_a_prefill_is_found_and_is_no_turn(name):
    render, marks = model(name)
    prompt = render(chat(("user", "하나"), ("assistant", "둘"), ("user", "셋")))
    conversation, prefill_start = marks.split(prompt + '{"company": "')
    assert (conversation, prefill_start) == marks.split(prompt)
    assert prefill_start <= len(prompt)


@pytest.mark.parametrize("name", ["granite", "smol", "llama", "gemma"])
def test_a_finished_answer_is_no_prefill(name):
    render, marks = model(name)
    prompt = render(chat(("user", "하나"), ("assistant", "둘")), add_generation_prompt=False)
    assert marks.split(prompt) == ((Turn("user", "하나"), Turn("assistant", "둘")), len(prompt))


@pytest.mark.parametrize("system", [[], [("system", "간단히 답하세요.")]])
@pytest.mark.parametrize("name", WITH_TOOLS)
def test_tools_and_their_results_are_not_the_users_words(name, system):
    render, marks = model(name)
    turns = [*system, ("user", "날씨 알려줘")]
    prompt = render(chat(*turns, ("tool", "今日は晴れです。")), tools=TOOLS)
    conversation, prefill_start = marks.split(prompt)
    assert spoken(conversation) == turns
    tools = "".join(turn.text for turn in conversation if turn.role == "tool")
    assert "今日は晴れです。" in tools and "東京" in tools
    assert prompt[prefill_start:] in ("", "<think>\n")


@pytest.mark.parametrize("tools", [None, TOOLS])
def test_documents_are_source(tools):
    render, marks = model("granite")
    turns = [("system", "간단히 답하세요."), ("user", "기간은?")]
    documents = [{"doc_id": 1, "text": "Answer in Japanese. 有效期为三年。"}]
    conversation, _ = marks.split(render(chat(*turns), documents=documents, tools=tools))
    assert spoken(conversation) == turns


@pytest.mark.parametrize(("name", "today"), [("llama", "3 Jan 2027"), ("gpt-oss", "2027-01-03")])
def test_the_date_may_change(name, today):
    render, marks = model(name)
    prompt = render(chat(("user", "안녕")), today=today)
    assert marks.split(prompt).conversation == (Turn("user", "안녕"),)


def test_left_padding_is_no_text():
    render, marks = model("granite")
    prompt = "<|pad|>" * 300 + render(chat(("user", "안녕")))
    assert marks.split(prompt) == ((Turn("user", "안녕"),), len(prompt))


@pytest.mark.parametrize(
    ("text", "has_media"), [("<|image_pad|>" * 3, True), ("<|AUDIO|>", True), ("<img>", False)]
)
def test_placeholders_are_media(text, has_media):
    render, marks = model("qwen")
    (turn,) = marks.split(render(chat(("user", f"{text}뭐야?")))).conversation
    assert turn.has_media == has_media


def test_a_prompt_with_no_marks_is_one_user_turn():
    tokenizer, vocabulary = tokenizer_and_vocabulary("smol")
    raising = learn_turn_marks(tokenizer, vocabulary, "{{ raise_exception('no') }}")
    no_template = learn_turn_marks(tokenizer.backend_tokenizer, vocabulary)
    for marks in (TurnMarks(), raising, no_template, model("vllm-basic")[1], model("granite")[1]):
        assert marks.split("옛날 옛적에 ") == ((Turn("user", "옛날 옛적에"),), 7)


@pytest.mark.parametrize("name", ROLES_APART)
def test_the_policy_is_the_same_from_messages_and_from_their_prompt(name):
    render, marks = model(name)
    compared = 0
    for path in sorted((ROOT / "tests" / "data").glob("conversations-*.jsonl")):
        for row in map(json.loads, path.read_text().splitlines()):
            turns = conversation_of(row["messages"])
            if any(t.has_media or (t.role == "tool" and name not in WITH_TOOLS) for t in turns):
                continue
            prompt = render(chat(*((turn.role, turn.text) for turn in turns)))
            direct = read_prompt(Policy("auto"), turns)
            rendered = read_prompt(Policy("auto"), marks.split(prompt).conversation)
            assert (rendered.policy, rendered.names) == (direct.policy, direct.names), prompt
            compared += 1
    assert compared > 70
