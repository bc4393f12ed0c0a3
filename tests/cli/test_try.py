"""`hangul-bias try`, on real models."""

import re
from types import SimpleNamespace

import pytest

from support.server import MODEL
from vllm_hangul_bias.cli import main
from vllm_hangul_bias.tools import local_model

HAN = re.compile("[\u4e00-\u9fff]")


def test_it_shows_the_answer_without_and_with_the_policy(capsys):
    prompt = "Translate to Chinese: hello, my friend"
    assert main(["try", MODEL, prompt, "--max-tokens", "8", "--policy", "ko"]) == 0
    without, with_ko = capsys.readouterr().out.split("With ko: 0 stray characters\n")
    assert re.match(r"Without a policy: \d+ stray characters \(han", without)
    assert HAN.search(without)
    assert not HAN.search(re.sub("⟦.*?⟧", "", without))
    assert with_ko.strip()
    assert not HAN.search(with_ko)


def test_a_character_cut_by_the_limit_is_not_counted(capsys):
    assert main(["try", "distilbert/distilgpt2", "뷁뷁뷁뷁뷁뷁", "--max-tokens", "4"]) == 0
    assert "Without a policy: 0 stray characters\n뷁\n" in capsys.readouterr().out


def test_a_base_model_continues_the_text(capsys):
    assert main(["try", "distilbert/distilgpt2", "The United States of", "--max-tokens", "1"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("This is a base model")
    assert shown.count("\n America\n") == 2


@pytest.fixture
def shown(monkeypatch, capsys):
    """Return what `try` prints when the model gives this answer under every policy."""

    def run(answer, *arguments):
        model = SimpleNamespace(
            is_chat_model=True, answer=lambda *_, **__: [local_model.Answer(answer, 9, False)]
        )
        monkeypatch.setattr(local_model, "LocalModel", lambda *_, **__: model)
        assert main(["try", "any", *arguments]) == 0
        return capsys.readouterr().out

    return run


def test_utf8_shows_a_broken_character(shown):
    out = shown("깨\ufffd짐", "안녕", "--policy", "utf8")
    assert "With utf8: 0 stray characters, 1 broken character\n깨⟦\ufffd⟧짐\n" in out


def test_auto_is_the_default_and_every_verdict_is_marked(shown):
    out = shown("佐藤 부장은 會議 중\nHe will call you back.", "담당자는 佐藤 부장이다. 어디 있어?")
    assert out.endswith(
        "With auto (ko, drift=-6): 2 stray characters (han), 2 quoted characters (han), "
        "1 drifted line\n⟨佐藤⟩ 부장은 ⟦會議⟧ 중\n[drift] He will call you back.\n\n"
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["./no/such/model", "hi"], "Cannot load the model './no/such/model'"),
        ([MODEL, "hi", "--policy", "kor"], "Did you mean 'ko'"),
        ([MODEL, " "], "there is none"),
        ([MODEL, "hi", "--max-tokens", "0"], "at least 1"),
        ([MODEL, "hi", "--max-tokens", "9999"], "limit of 8,192"),
    ],
)
def test_a_mistake_is_one_line(capsys, arguments, cause):
    assert main(["try", *arguments]) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert message.startswith("hangul-bias: ")
    assert cause in message
