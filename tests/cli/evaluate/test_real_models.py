"""`eval` on a real vLLM server, and on a transformers model in this process."""

import pytest

from support.evaluation import JOURNAL, counts, saved_rows, write_prompts
from support.server import MODEL
from vllm_hangul_bias.cli import main
from vllm_hangul_bias.tools.local_model import LocalModel

ASKED = {"role": "user", "content": "Hi"}
TOOLS = [{"type": "function", "function": {"name": "save_note", "parameters": {}}}]
# It shows the tools and the arguments of calls, has no place for a system prompt, and may think.
TEMPLATE = (
    "{% for tool in tools or [] %}[{{ tool.function.name }}]{% endfor %}"
    "{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls or [] %}({{ call.function.arguments.text }}){% endfor %}"
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{{ '<think>\n' if think }}{% endif %}"
)


@pytest.fixture(scope="module")
def loaded():
    return LocalModel(MODEL)


@pytest.fixture
def model(loaded, monkeypatch):
    """The model, loaded once. `seen` holds each prompt and the options that `generate` got."""
    generate, loaded.seen = loaded.model.generate, []

    def spy(**options):
        rows = zip(options["input_ids"], options["attention_mask"], strict=True)
        if options["max_new_tokens"] > 1:
            loaded.seen += [(loaded.tokenizer.decode(ids[on == 1]), options) for ids, on in rows]
        return generate(**options)

    monkeypatch.setattr(loaded.model, "generate", spy)
    monkeypatch.setattr("vllm_hangul_bias.tools.local_model.LocalModel", lambda *_, **__: loaded)
    return loaded


def assert_latin_is_gone(evaluate, server, *options):
    write_prompts(["Name three colors.", "What is a cat?"])
    options = (*options, "--policy=ko-strict", "--judge=ko-strict", "--max-tokens=6")
    status, columns, err = evaluate(server, *options)
    assert status == 0, err
    assert counts(columns["off"], "stray") == [(2, 2)]
    assert counts(columns["ko-strict"], "stray", "broken", "unchanged") == [(0, 2)] * 3
    assert all(0 < row["tokens"] <= 6 for row in saved_rows())


@pytest.mark.server
def test_real_vllm_server(server, evaluate):
    assert_latin_is_gone(evaluate, server, "--temperature=0")


def test_local_model_resumes_half_a_batch_with_the_same_answers(model, evaluate):
    assert_latin_is_gone(evaluate, None, MODEL)
    answers = [row["answer"] for row in saved_rows()]
    JOURNAL.write_bytes(b"".join(JOURNAL.read_bytes().splitlines(keepends=True)[:-1]))
    assert_latin_is_gone(evaluate, None, MODEL)
    assert [row["answer"] for row in saved_rows()] == answers


def test_another_dtype_is_loaded_and_reuses_no_answer(evaluate, monkeypatch):
    used, answer = set(), LocalModel.generate

    def spy(self, *args, **options):
        used.add(str(self.model.dtype))
        return answer(self, *args, **options)

    monkeypatch.setattr(LocalModel, "generate", spy)
    for dtype in ("float32", "bfloat16"):
        used.clear()
        evaluate(None, MODEL, "--policy=off", "--limit=1", "--max-tokens=2", f"--dtype={dtype}")
        assert used == {f"torch.{dtype}"}
    assert len(saved_rows()) == 2


@pytest.mark.server
@pytest.mark.parametrize("stream", [False, True])
def test_each_api_of_a_real_vllm_server(server, evaluate, stream):
    bodies = [
        {"messages": [ASKED]},
        {"prompt": "One, two,"},
        {"input": "Hi"},
        {"system": "Be brief.", "messages": [ASKED]},
    ]
    write_prompts({"body": body | {"stream": stream}} for body in bodies)
    options = ("--policy=ko-strict", "--judge=ko-strict", "--max-tokens=3", "--temperature=0")
    status, columns, err = evaluate(server, *options)
    assert status == 0, err
    assert counts(columns["off"], "stray", "cut_off") == [(4, 4)] * 2
    assert counts(columns["ko-strict"], "stray") == [(0, 4)]


def test_a_local_model_gets_the_system_prompt_the_turns_and_the_options(model, evaluate):
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Count")]
    messages = [{"role": role, "content": text} for role, text in turns]
    prefill = [ASKED, {"role": "assistant", "content": "One,"}]
    write_prompts(
        [
            {"messages": messages, "temperature": 1, "top_p": 0.5, "max_tokens": 2, "n": 1},
            {"messages": prefill, "continue_final_message": True, "max_completion_tokens": 3},
            {"body": {"prompt": "One, two,", "max_tokens": 4, "temperature": 0}},
        ]
    )
    assert evaluate(None, MODEL, "--policy=off")[0] == 0
    (chat, first), (continued, second), (plain, third) = model.seen
    rendered = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)
    assert chat == rendered + "<|im_start|>assistant\n"
    assert continued.endswith("Hi<|im_end|>\n<|im_start|>assistant\nOne,")
    assert plain == "One, two,"
    assert (first["temperature"], first["top_p"], second["temperature"]) == (1.0, 0.5, 0.7)
    assert [options["max_new_tokens"] for options in (first, second, third)] == [2, 3, 4]
    assert not third["do_sample"]


def test_a_local_model_gets_tools_and_earlier_calls(model, evaluate, monkeypatch):
    monkeypatch.setattr(model.tokenizer, "chat_template", TEMPLATE)
    call = {"function": {"name": "save_note", "arguments": '{"text": "milk"}'}}
    called = {"role": "assistant", "content": None, "tool_calls": [call]}
    result = {"role": "tool", "content": [{"type": "text", "text": "saved"}]}
    write_prompts([{"messages": [ASKED, called, result], "tools": TOOLS}])
    assert evaluate(None, MODEL, "--policy=off", "--max-tokens=2")[0] == 0
    assert all(part in model.seen[0][0] for part in ("[save_note]", "(milk)", "tool\nsaved"))


def test_a_local_thought_that_is_cut_off_is_no_answer(model, evaluate, monkeypatch):
    monkeypatch.setattr(model.tokenizer, "chat_template", TEMPLATE)
    write_prompts([{"messages": [ASKED], "chat_template_kwargs": {"think": True}}])
    _, columns, _ = evaluate(None, MODEL, "--judge=ko-strict", "--max-tokens=3", "--temperature=0")
    assert counts(columns["off"], "stray", "empty") == [(0, 1), (1, 1)]
    assert "Raise --max-tokens" in columns["ko"]["verdict"]["text"]


IMAGE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tools": TOOLS}, "template takes no tools"),
        ({"documents": [{"text": "a"}]}, "template takes no documents"),
        ({"response_format": {"type": "json_object"}}, "cannot honour 'response_format'"),
        ({"tool_choice": "required", "n": 2}, "cannot honour 'tool_choice', 'n'"),
        ({"an_option_of_next_year": 0}, "cannot honour 'an_option_of_next_year'"),
        ({"messages": [IMAGE]}, "no images"),
        ({"system": "Be brief.", "max_tokens": 8}, "anthropic API"),
        ({"top_p": "high"}, "'top_p' cannot be 'high'"),
        ({"max_tokens": 10**6}, "pass the model's limit"),
    ],
)
def test_what_a_local_model_cannot_honour_stops_the_run(model, evaluate, fields, message):
    write_prompts([{"messages": [ASKED]}, {"messages": [ASKED], **fields}])
    status, _, err = evaluate(None, MODEL)
    assert (status, model.seen) == (2, [])
    assert "prompts.txt, line 2: " in err and message in err


@pytest.mark.parametrize(
    ("template", "message"), [(TEMPLATE, "leaves out the system's"), (None, "no chat template")]
)
def test_a_system_prompt_is_never_dropped(model, evaluate, monkeypatch, template, message):
    monkeypatch.setattr(model.tokenizer, "chat_template", template)
    write_prompts([{"system": "Be brief.", "prompt": "Hi"}])
    status, _, err = evaluate(None, MODEL)
    assert (status, message in err) == (2, True)


def test_a_built_in_prompt_that_the_template_cannot_take_is_left_out(model, capsys):
    assert main(["eval", MODEL, "--policy=off", "--limit=10", "--max-tokens=1"]) == 0
    assert "Leaving out 1 of the built-in prompts" in capsys.readouterr().err
    assert len(saved_rows()) == 9
