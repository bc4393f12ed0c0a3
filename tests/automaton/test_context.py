"""Regions and options on real vocabularies, as the tokenizer spells a text and byte by byte."""

import pytest

from support.judge import judge
from vllm_hangul_bias.automaton.regions import Grammar

CALL = '<tool_call>\n{{"name": "open", "arguments": {{"file": "{}"}}}}\n</tool_call>'
FILE = "見積書_7차.xlsx"


@pytest.fixture(scope="module", params=["qwen", "llama4"])
def name(request):
    return request.param


@pytest.mark.parametrize(
    ("text", "policy", "prompt", "passes"),
    [
        (CALL.format(FILE), "ko", f"{FILE} 열어 줘", True),
        (CALL.format(FILE), "ko, quote=never", f"{FILE} 열어 줘", False),
        (CALL.format(FILE), "ko", "견적서 열어 줘", False),
        (CALL.format(FILE) + " 見", "ko, quote=code", FILE, False),
        (f'{{"file": "{FILE}"}}', "ko-strict", FILE, True),
        (f' [open(file="{FILE}")]', "ko-strict", FILE, True),
        ("[1] note", "ko-strict", "", False),
        ("[見]", "ko, quote=code", FILE, False),
        ("[AI 요약] 이 見積書는", "ko, quote=code", FILE, False),
        ("[Step 1] This is English", "ko-strict", "", False),
        (f"<function=read>\n<parameter=path>\n{FILE}", "ko, quote=code", FILE, True),
        (f"<function=read>{FILE}</function>\n見", "ko, quote=code", FILE, False),
        (f"<tool_call><function=a></function>{FILE}", "ko, quote=code", FILE, True),
        (f"1. ```python\n   open('{FILE}')\n   ```\n끝", "ko, quote=code", FILE, True),
        ("- ```c++\n  f();\n  ```\n이 見積書는", "ko, quote=code", FILE, False),
        ("코드는 ``` 로 감싼다\n見", "ko, quote=code", FILE, False),
        ("답: {note}", "ko-strict", "", False),
        ("```js\nlet total数量 = 0;\n```", "ko", "합계", False),
        ("```js\nlet total = 0; // 합계\n```\n끝", "ko-strict", "", True),
        ("```js\nlet total = 0;\n```\nend", "ko-strict", "", False),
        ("예:\n  ````md\n```js\nx\n```\nstill code\n  ````\n끝", "ko-strict", "", True),
        ('```py\ns = "```"\nprint(s)\n```', "ko-strict", "", True),
        ("```py\nf()```\nend", "ko-strict", "", False),
        ("```f()``` end", "ko-strict", "", False),
        ("함수 `print`와 ``a`b``를 쓴다", "ko-strict", "", True),
        ("함수 `print`s", "ko-strict", "", False),
        ("열린 `print\nend", "ko-strict", "", False),
        ("`資料/3月.xlsx` 파일", "ko", "資料/3月.xlsx", True),
        ("`資料`中", "ko", "資料中", False),
        ("print", "ko-strict", "```py\n", False),
        ("경주는 慶", "ko", "경주(慶州)", True),
        ("경주는 慶", "ko, quote=code", "경주(慶州)", False),
        ("경주는 慶", "ko, quote=always", "경주(慶州)", True),
        ("경주는 東", "ko, quote=always", "경주(慶州)", False),
        ("契約을 맺다", "ko, allow=契約", "", True),
        ("契機", "ko, allow=契約", "", False),
        ("계약(契約)을", "ko, gloss=on", "", True),
        ("계약(契約)을", "ko", "", False),
        ("계약  (契約)을", "ko, gloss=on", "", False),
        ("계약(契約)約", "ko, gloss=on", "", False),
        ("계약(契\n約", "ko, gloss=on", "", False),
        ("국가(国家)", "ko, gloss=on", "", False),
        ("國家", "ko, hanja=0", "", True),
        ("国家", "ko, hanja=0", "", False),
        ("<think>先算一下</think>답", "ko", "", False),
        ("<think>先算一下</think>답", "ko, thinking=zh", "", True),
        (r'{"a": "\u6703"}', "ko", "", False),
    ],
)
def test_regions_and_options(name, text, policy, prompt, passes):
    assert judge(name).passes(text, policy, prompt) == passes


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("[AI(인공지능) 요약] 見積書", False),
        ("{고객명}님, 見積書", False),
        ('["인용"] 이 見積書', False),
        ('{"a": 1}\n\n이 見積書', False),
        ("`<tool_call>` 태그는 見積書", False),
        ("```\n<tool_call>\n```\n見積書", False),
        ("`<function=` 태그는 見積書", False),
        ("예: ```python \nopen('見積書')\n```\n끝", True),
        ("예: ```python \nf()\n```\n見積書", False),
        ("```py\n# use ```\nopen('見積書')\n```", True),
        ("```py\n# use ```\nf()\n```\n見積書", False),
        ("````md\n```\n見積書\n```\n見積書\n````", True),
        ("좋아요~~~\n見積書", False),
        ("~~~ 안녕 ~~~\n見積書", False),
        ("$HOME 변수와 見積書", False),
        ("$5 見積書 $6", False),
        ("$$\nx\n\n見積書", False),
    ],
)
def test_the_prompt_is_quoted_only_in_what_is_really_code(name, text, passes):
    assert judge(name).passes(text, "ko, quote=code", FILE) == passes


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("~~~python\nprint(x)\n~~~\n끝", True),
        ("~~~\nprint(x)\n~~~\nend", False),
        ('[\n  {\n    "name": "open"\n  }\n]', True),
        ('[ "red", "blue" ]', True),
        ("절반은 $\\frac{1}{2}$이다", True),
        ("$x^2 + y$와 $2\\pi r$, $ a = b $, $2.5x$", True),
        ("$\\text{속도} = v$", True),
        ("\\(a + b\\)와 \\[\nE = mc^2\n\\]", True),
        ("$$\n속도 = \\frac{d}{t}\n$$", True),
        ("$x$ is", False),
        ("$$x$$ is", False),
        ("\\(x\\) is", False),
        ("$5 and more", False),
        ("5$ and more", False),
        ("$5-$10 a month", False),
        ("\\$ and more", False),
        ("` ``` ` 기호와 `print`", True),
        ("<br> 태그", True),
        ("<br> tag", False),
    ],
)
def test_ko_strict_leaves_markdown_and_latex_alone(name, text, passes):
    assert judge(name).passes(text, "ko-strict") == passes


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("**계약**(契約)", True),
        ("계약 (契約)", True),
        ("‘계약’(契約)과 '해지'(解止)", True),
        ('{"a":"계약(契約)"}', True),
        ('```json\n{"a": "계약(契約)"}\n```', True),
        ('{"a":"\\uacc4\\uc57d(\\u5951\\u7d04)"}', True),
        ('{"a":"계약(", "b":"契約"}', False),
        ('{"a":"계약(契\\n約"}', False),
        ("```js\n// 계약(契約)", False),
        ("국회(大韓民國國會議員)", True),
        ("오상(仁·義·禮·智·信)", True),
        ("안녕하세요(我們今天去學校吃飯)", False),
        ("Seoul (漢城)", False),
    ],
)
def test_a_gloss(name, text, passes):
    assert judge(name).passes(text, "ko, gloss=on") == passes


@pytest.mark.parametrize(
    ("text", "prompt", "passes"),
    [
        ("<think>先算一下</think>답은 ", "", True),
        ("<think>先算一下</think>답은 七입니다", "", False),
        ("先算一下</think>답", "<think>\n", True),
        ("先", "<think>\n\n</think>\n\n", False),
        ("先", "<think>는 무엇인가요?", False),
        ("<think>```\n先</think>七", "七", False),
        ("<think>先<tool_call>七", "", False),
        ('<think>先</think>\n{"a": "七"}', "七", True),
        ("`<think>` 태그는 先", "", False),
        ("\n<think>先", "</think>답\n질문", True),
        ("Qwen은 <think> 태그로 先", "", False),
        ("<think>음</think>\n\n<think> 태그로 先", "", False),
        ("<think> 태그로 先", "<think>\n\n</think>\n\n", False),
    ],
)
def test_thinking_with_a_reasoning_parser(name, text, prompt, passes):
    assert judge(name, reasoning_parser=True).passes(text, "ko", prompt) == passes


def test_a_look_alike_starts_no_thought_but_ends_one(name):
    model = judge(name, reasoning_parser=True)

    def spelled(text):
        return [model.ids[bytes([byte])] for byte in text.encode()]

    assert model.passed(spelled("<think>先")) == b"<think>"
    assert model.passed(model.encode("<think>") + spelled("先</think>先")).endswith(b"</think>")


def test_a_grammar_makes_the_whole_answer_code(name):
    model = judge(name, reasoning_parser=True)
    assert model.passes("yes `or` no\n", "ko-strict", grammar=Grammar.ALWAYS)
    assert not model.passes("先", "ko", "<think>", grammar=Grammar.ALWAYS)
    assert model.passes("先</think>yes", "ko-strict", "<think>", grammar=Grammar.AFTER_THINKING)


def test_a_weight_on_latin_acts_in_prose_only(name):
    model = judge(name)
    word = model.ids[b" the"]
    assert model.bias_after([], "ko, latin=-2")[word] == -2
    assert model.bias_after(model.encode("```\n"), "ko, latin=-2")[word] == 0


HARMONY = ("<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|constrain|>")
GEMMA = ("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>")
THOUGHT = "<|channel|>analysis<|message|>先 think<|end|><|start|>assistant"


@pytest.mark.parametrize(
    ("markers", "text", "prompt", "passes"),
    [
        (HARMONY, THOUGHT + "<|channel|>final<|message|>답", "<|start|>assistant", True),
        (HARMONY, THOUGHT + "<|channel|>final<|message|>no", "<|start|>assistant", False),
        (HARMONY, THOUGHT + "<|channel|>commentary<|message|>先", "", False),
        (HARMONY, "<|channel|>commentary to=f.g <|constrain|>json<|message|>ls 七", "七", True),
        (HARMONY, "<|channel|>analysis to=python<|message|>先", "", False),
        (HARMONY, "先", "<|start|>assistant<|channel|>analysis<|message|>", True),
        (HARMONY, "先", "<|start|>assistant<|channel|>final<|message|>", False),
        (GEMMA, "<|channel>thought\n先<channel|>답", "", True),
        (GEMMA, "<|channel>thought\n先<channel|>先", "", False),
        (GEMMA, "先", "<|channel>thought\n", True),
        (GEMMA, "先", "<|channel>thought\n<channel|>", False),
        (GEMMA, "<|tool_call>call:f{a:七}<tool_call|>", "七", True),
        (("[THINK]", "[/THINK]", "[TOOL_CALLS]"), "[THINK]先[/THINK][TOOL_CALLS]f{}", "", True),
    ],
)
def test_other_protocols(markers, text, prompt, passes):
    model = judge("qwen", reasoning_parser=True, markers=markers)
    assert model.passes(text, "ko-strict", prompt) == passes


def test_a_channel_name_is_not_forced_into_korean():
    model = judge("qwen", reasoning_parser=True, markers=GEMMA)
    assert model.passes("<|channel>thought\n생각", "ko-strict, thinking=same")
    assert not model.passes("<|channel>thought\nthink", "ko-strict, thinking=same")
