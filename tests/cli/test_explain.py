import json
import unicodedata

import pytest

from support.families import model_of, save_folder, small_backend
from vllm_hangul_bias.cli import main


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    backend = small_backend()
    backend.add_tokens(["<think>", "</think>", "會議", "[bold]x:smile:", "삼겹살"])
    return save_folder(tmp_path_factory.mktemp("model"), backend)


def explained(capsys, *arguments):
    assert main(["explain", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_fragments_show_the_character_that_they_form(capsys):
    tokens = explained(capsys, model_of("sentencepiece"), "--policy", "ko, hangul=1.2", "똠鑫")[1:]
    assert [token["bytes"] for token in tokens] == ["eb", "98", "a0", "e9", "91", "ab"]
    assert [token["forms"] for token in tokens] == [*"똠똠똠鑫鑫鑫"]
    assert [token["categories"][0] for token in tokens] == ["hangul"] * 3 + ["han"] * 3
    assert [token["bias"] for token in tokens[:4]] == [1.2, 0, 0, None]
    assert [token["causes"] for token in tokens[::3]] == [["hangul=1.2"], ["other_scripts=ban"]]


def test_ids_may_break_a_character_or_lie_past_the_end(capsys):
    arguments = [model_of("sentencepiece"), "--policy", "utf8", "--ids", "[238,", "2,", "32005]"]
    tokens = explained(capsys, *arguments)
    assert [token["text"] for token in tokens] == ["\\xeb", "</s>", ""]
    assert [token["causes"] for token in tokens] == [[], ["broken character"], []]
    assert tokens[1]["categories"] == tokens[2]["categories"] == ["control"]


@pytest.mark.parametrize(
    ("text", "options", "refused"),
    [
        ("`會議`", [], True),
        ("`會議`", ["--prompt", "會議"], False),
        ("會議", ["--prompt", "會議"], True),
        ("會議", ["--prompt", "會議", "--grammar"], False),
        ("<think>會議</think>", [], True),
        ("<think>會議</think>", ["--reasoning-parser"], False),
    ],
)
def test_context_counts(model, capsys, text, options, refused):
    tokens = explained(capsys, model, text, "--policy", "ko", *options)
    assert [token["text"] for token in tokens if token["refused"]] == ["會議"] * refused


@pytest.mark.parametrize(
    ("policy", "prompt", "presets", "allowed_by"),
    [
        ("ko", "", {"other_scripts=ban": "ko"}, ["allow=會議", "han=0"]),
        ("ko, allow=契", "", {"other_scripts=ban": "ko"}, ["allow=契會議", "han=0"]),
        ("ko", "會議", {"other_scripts=ban": "ko"}, ["allow=會議", "quote=always", "han=0"]),
        ("hanja=ban", "", {}, ["allow=會議", "hanja=0"]),
    ],
)
def test_a_refused_name_shows_its_preset_and_what_allows_it(
    model, capsys, policy, prompt, presets, allowed_by
):
    (token,) = explained(capsys, model, "會議", "--policy", policy, "--prompt", prompt)
    assert (token["presets"], token["allowed_by"]) == (presets, allowed_by)


def test_the_table_names_the_preset_and_the_remedies(model, capsys):
    assert main(["explain", model, "會議", "--policy", "ko"]) == 0
    out = capsys.readouterr().out
    assert "preset ko: other_scripts=ban" in out
    assert "add 'allow=會議' or 'han=0' to the policy" in out
    assert "--prompt" in out


def test_auto_shows_what_it_became_and_its_drift(model, capsys):
    arguments = [model, "a", "--policy", "auto", "--prompt", "수도가 어디야?"]
    (token,) = explained(capsys, *arguments)
    assert (token["policy"], token["presets"]) == ("ko, drift=-6", {"drift=-6": "auto"})
    assert main(["explain", *arguments]) == 0
    assert "auto becomes: ko, drift=-6\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause", "allowed_by"),
    [
        (["a", "--policy", "ko, drift=ban"], "drift=ban", "drift=0"),
        (["--ids", "5000", "--policy", "ko"], "id past the tokenizer's end", None),
    ],
)
def test_causes_that_are_no_category(model, capsys, arguments, cause, allowed_by):
    (token,) = explained(capsys, model, *arguments)
    assert (token["refused"], token["causes"]) == (True, [cause])
    assert token["allowed_by"][-1:] == ([allowed_by] if allowed_by else [])


def test_the_table_is_inert_and_aligned(model, capsys):
    assert main(["explain", model, "삼겹살[bold]x:smile:\x1b\u202e會議\n", "--policy", "ko"]) == 0
    out = capsys.readouterr().out
    assert "[bold]x:smile:" in out and "\\x1b" in out and "\\u202e" in out
    assert "\x1b" not in out and "\u202e" not in out
    starts = set()
    for cell in ("ec 82 bc", "5b 62 6f", "e6 9c 83", "bytes"):
        (before,) = (line.partition(cell)[0] for line in out.splitlines() if cell in line)
        starts.add(sum(1 + (unicodedata.east_asian_width(c) == "W") for c in before))
    assert len(starts) == 1


def test_names_stay_whole_in_80_columns(model, capsys, monkeypatch):
    monkeypatch.setattr("vllm_hangul_bias.cli.outputs._UNWRAPPED", 80)
    assert main(["explain", model, "삼겹살 the會議", "--policy", "ko"]) == 0
    words = capsys.readouterr().out.split()
    assert {"english_containing", "complete_hangul,", "other_scripts=ban"} <= set(words)


def test_a_file_reads_as_its_text(model, tmp_path, capsys):
    (tmp_path / "a.txt").write_text("내일\n회의\n", encoding="utf-16", newline="\r\n")
    from_file = explained(capsys, model, "--file", str(tmp_path / "a.txt"))
    assert from_file == explained(capsys, model, "내일\n회의")
    assert [token["id"] for token in from_file] == small_backend().encode("내일\n회의").ids


def test_only_long_work_shows_progress(model, capsys):
    for count, is_long in ((10, False), (3000, True)):
        assert main(["explain", model, "--json", "--ids", *["9"] * count]) == 0
        out, err = capsys.readouterr()
        assert (len(json.loads(out)), "Explaining" in err) == (count, is_long)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "one of TEXT"),
        (["가", "--ids", "1"], "one of TEXT"),
        (["--ids", "1,x"], "'x'"),
        (["--ids", "999999"], "last id"),
        (["\udcb0\udca1"], "not UTF-8"),
        (["가", "--policy", "auto"], "Give it with --prompt"),
        (["가", "--policy", "hangle=1"], "'hangul'"),
        (["가", "--policy", "ids.mine=1"], "ids.mine"),
    ],
)
def test_bad_input_is_named(model, capsys, arguments, cause):
    assert main(["explain", model, *arguments]) == 2
    assert cause in capsys.readouterr().err
