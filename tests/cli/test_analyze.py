import ast
import json
import subprocess
import sys
import unicodedata

import pytest

from support.families import CORPUS, model_of, save_folder, small_backend
from support.shared_data import ROOT, data_file
from support.vocabularies import real_tokenizer_path
from vllm_hangul_bias.cli import main
from vllm_hangul_bias.tools.analyze.texts import read_texts
from vllm_hangul_bias.tools.readers.rows import Source

SETS = ["pure_english", "english_containing", "hangul_possible", "complete_hangul", "special_char"]
EDITOR_FILES = {
    "token_category_analysis.json",
    "categorized_token_ids.txt",
    "uncategorized_token_ids.txt",
}


@pytest.fixture
def model(tmp_path_factory, tmp_path, monkeypatch):
    """A small model, with an empty folder to work in."""
    monkeypatch.chdir(tmp_path)
    return save_folder(tmp_path_factory.mktemp("model"), small_backend())


def analysis(capsys, *arguments):
    assert main(["analyze", "--json", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def columns(text):
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def test_json_has_token_editors_shape_and_writes_nothing(model, tmp_path, capsys):
    result, size = analysis(capsys, model), small_backend().get_vocab_size()
    assert (result["model_id"], result["max_token_id"], result["vocab_size"]) == (
        model,
        size - 1,
        size,
    )
    lists = result["token_ids"]
    assert list(lists) == [*SETS, "uncategorized"]
    assert result["statistics"] == {"total_tokens": size - 1} | {n: len(lists[n]) for n in lists}
    assert set().union(*lists.values()) == set(range(1, size))
    assert "model-written" in result["cost"]["text"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command", [["-m", "vllm_hangul_bias.cli", "analyze"], [ROOT / "scripts" / "token_analyzer.py"]]
)
def test_token_editors_command_line(model, tmp_path, command):
    subprocess.run([sys.executable, *command, "--model_id", model], check=True)
    assert {path.name for path in tmp_path.iterdir()} == EDITOR_FILES
    lists = json.loads((tmp_path / "token_category_analysis.json").read_text())["token_ids"]
    for name, sets in {"categorized": SETS, "uncategorized": ["uncategorized"]}.items():
        variable, ids = (tmp_path / f"{name}_token_ids.txt").read_text().split(" = ")
        assert variable == "token_bias" and " " not in ids
        assert ast.literal_eval(ids) == sorted(set().union(*map(lists.get, sets)))


def test_output_file_and_min_token_id(model, tmp_path, capsys):
    whole = analysis(capsys, model)
    assert (
        main(["analyze", "--model_id", model, "--output_file", "a.json", "--min_token_id", "102"])
        == 0
    )
    part = json.loads((tmp_path / "a.json").read_text())
    assert not (tmp_path / "token_category_analysis.json").exists()
    assert part["token_ids"] == {
        n: [i for i in ids if i >= 102] for n, ids in whole["token_ids"].items()
    }
    assert part["statistics"]["total_tokens"] == whole["vocab_size"] - 102


def test_its_list_becomes_a_category(model, tmp_path, capsys):
    assert main(["analyze", "--model_id", model]) == 0
    assert main(["masks", model, "-o", "m", "--category", "rest=uncategorized_token_ids.txt"]) == 0
    capsys.readouterr()
    assert main(["export", model, "--masks", "m", "--policy", "ids.rest=3", "--format", "ids"]) == 0
    listed = json.loads((tmp_path / "token_category_analysis.json").read_text())["token_ids"]
    boosted = set(map(int, capsys.readouterr().out.split()))
    assert small_backend().token_to_id("7") in boosted <= set(listed["uncategorized"])


def test_the_table_aligns_wide_names_and_escapes_controls(model, tmp_path, capsys):
    save_folder(tmp_path / "한국어[red]\x1b[2J", small_backend())
    assert main(["analyze", "한국어[red]\x1b[2J", model]) == 0
    out = capsys.readouterr().out
    assert "한국어[red]\\x1b[2J" in out and "\x1b" not in out
    *_, header = (line for line in out.splitlines() if "한국어" in line)
    family, *_ = (line for line in out.splitlines() if "family" in line)
    assert columns(header.rstrip()) == columns(family.rstrip())


@pytest.mark.parametrize(
    ("encoding", "line_end", "form", "options"),
    [
        ("utf-8-sig", "\r\n", "NFC", []),
        ("utf-16", " \r\n\r\n", "NFC", []),
        ("utf-8", "\r", "NFD", []),
        ("cp949", "\r\n", "NFC", ["--encoding", "cp949"]),
    ],
)
def test_text_costs_the_same_however_it_was_saved(
    model, tmp_path, capsys, encoding, line_end, form, options
):
    path = tmp_path / "ko.txt"
    path.write_text("\n".join(CORPUS[:2]))
    plain = analysis(capsys, model, "--text", path)["cost"]
    assert plain["tokens"] == sum(len(small_backend().encode(line)) for line in CORPUS[:2])
    text = unicodedata.normalize(form, "".join(line + line_end for line in CORPUS[:2]))
    path.write_bytes(text.encode(encoding))
    assert analysis(capsys, model, "--text", path, *options)["cost"] == plain


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", 'id,text\n1,"내일, 회의"\n2,"첫 줄\r\n둘째 줄"\n3,\n', []),
        ("a.tsv", '번호\t본문\n1\t내일, 회의\n2\t"첫 줄\n둘째 줄"\n', ["--field", "본문"]),
        ("a.jsonl", '{"text": "\\ub0b4일, 회의"}\n{"text": "첫 줄\\n둘째 줄"}\n', []),
        ("a.log", '{"choices": [{"message": {"content": "내일, 회의\\n첫 줄\\n둘째 줄"}}]}', []),
        ("cut.jsonl", '{"text": "내일, 회의\\n첫 줄\\n둘째 줄\\ud83d"}', []),
        ("a.json", '["내일, 회의", "첫 줄", "둘째 줄"]', []),
        ("a.csv", "내일, 회의\n첫 줄\n둘째 줄", ["--format", "lines"]),
    ],
)
def test_a_files_syntax_is_not_measured(model, tmp_path, capsys, name, content, options):
    (tmp_path / name).write_text(content)
    cost = analysis(capsys, model, "--text", name, *options)["cost"]
    tokens = sum(len(small_backend().encode(line)) for line in ("내일, 회의", "첫 줄", "둘째 줄"))
    assert (cost["tokens"], cost["characters"], cost["words"]) == (tokens, 10, 6)
    assert name != "a.tsv" or cost["text"] == "a.tsv (본문)"


def test_parallel_logs_are_matched_row_for_row(model, tmp_path, capsys):
    (tmp_path / "ko.jsonl").write_text('{"text": "첫 줄\\n둘째 줄"}')
    (tmp_path / "en.jsonl").write_text('{"text": "Two lines"}')
    cost = analysis(capsys, model, "--parallel", "ko.jsonl", "en.jsonl")["cost"]
    assert cost["english_tokens"] == len(small_backend().encode("Two lines"))


def test_a_no_break_space_costs_what_a_space_does(model, tmp_path, capsys):
    costs = []
    for space in " \xa0":
        (tmp_path / "ko.txt").write_text(CORPUS[0].replace(" ", space))
        costs.append(analysis(capsys, model, "--text", "ko.txt")["cost"])
    assert costs[0] == costs[1]


@pytest.mark.parametrize("gap", [" ", "\t ", ""])
def test_one_long_line_costs_what_many_lines_do(model, tmp_path, capsys, gap):
    words = ["내일", "회의", "일정은"] * 10_000
    (tmp_path / "ko.txt").write_text(gap.join(words))
    parts = read_texts(Source("ko.txt")).korean
    assert 9_900 < max(map(len, parts)) <= 10_000
    assert gap.join(parts) == gap.join(words)
    cost = analysis(capsys, model, "--text", "ko.txt")["cost"]
    assert cost["characters"] == 70_000
    whole = len(small_backend().encode(gap.join(words)))
    assert cost["tokens"] == pytest.approx(whole, rel=0.001)


def test_long_work_shows_progress(model, tmp_path, capsys):
    (tmp_path / "ko.txt").write_text("가\n" * 10_000)
    assert main(["analyze", model, "--text", "ko.txt"]) == 0
    assert "Encoding with" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--parallel", "ko.txt", "en.txt"], "2 lines of text and en.txt has 1"),
        (["--parallel", "en.txt", "ko.txt"], "Korean file first"),
        (["--parallel", "names.txt", "ko.txt"], "Korean file first"),
        (["--parallel", "ko.txt", "ko.txt"], "then its English"),
        (["--text", "cp949.txt"], "--encoding"),
        (["--text", "table.csv"], "--field"),
        (["--field", "text"], "go with --text"),
        (["--text", "gone.txt"], "gone.txt"),
        (["--text", "ko.txt", "--html", "ko.txt"], "already reads"),
        (["--html", "gone/page.html"], "folder does not exist"),
        (["--output_file", "."], "is a folder"),
        (["--output_file", "categorized_token_ids.txt"], "already reads or writes"),
        (["--min_token_id", "9999"], "last id"),
        (["second"], "one model"),
    ],
)
def test_a_failed_run_says_why_and_changes_no_file(model, tmp_path, capsys, arguments, cause):
    files = dict.fromkeys(EDITOR_FILES, b"earlier") | {"en.txt": b"One line.\n"}
    files |= {"ko.txt": "첫 줄\n둘째 줄\n".encode(), "cp949.txt": "첫 줄".encode("cp949")}
    files["names.txt"] = "Kim (김) is first.\nSecond line.\n".encode()
    files["table.csv"] = "제목,본문\n첫 줄,둘째 줄\n".encode()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert main(["analyze", "--model_id", model, *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    "arguments",
    [
        ["analyze", "--help"],
        ["explain", "--help"],
        ["export", "--help"],
        ["analyze", "MODEL"],
        ["explain", "MODEL", "가", "--policy", "ko"],
        ["export", "MODEL", "--policy", "ko"],
    ],
    ids=" ".join,
)
def test_neither_torch_nor_transformers_is_imported(model, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "vllm_hangul_bias.cli"]
    command += [model if word == "MODEL" else word for word in arguments]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "transformers"}


def test_the_measured_table_in_the_docs_is_current(capsys):
    texts = [data_file("ntrex/kor.txt"), data_file("ntrex/eng.txt")]
    models = [*map(real_tokenizer_path, ("llama4", "llama3", "qwen"))]
    models += map(model_of, ("tekken", "sentencepiece"))
    costs = [analysis(capsys, model, "--parallel", *texts)["cost"] for model in models]
    docs = (ROOT / "docs" / "tokenizers.md").read_text()
    for name, form in {"tokens_per_character": ".3f", "ratio_to_english": ".2f"}.items():
        assert " | ".join(format(cost[name], form) for cost in costs) in docs


def test_the_table_names_the_format(capsys):
    assert main(["analyze", str(real_tokenizer_path("qwen"))]) == 0
    (row,) = (line for line in capsys.readouterr().out.splitlines() if "  format " in line)
    assert row.split(maxsplit=1)[1].strip() == "think, hermes"
