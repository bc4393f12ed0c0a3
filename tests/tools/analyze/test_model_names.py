import pytest

from vllm_hangul_bias.tools.analyze.model_names import short_names

SNAPSHOT = "/cache/models--Qwen--Qwen3-8B/snapshots/"


@pytest.mark.parametrize(
    "names",
    [
        {"/models/llama4/": "llama4", "Qwen/Qwen3-8B": "Qwen3-8B", "/x/a.tiktoken": "a.tiktoken"},
        {"/runs/a/last/tokenizer.json": "a/last", "/runs/b/last": "b/last"},
        {"m/tokenizer.json": "m/tokenizer.json", "m/tokenizer.model": "m/tokenizer.model"},
        {f"{SNAPSHOT}0123456789/tokenizer.json": "Qwen3-8B"},
        {f"{SNAPSHOT}01234567": "0123456/Qwen/Qwen3-8B", f"{SNAPSHOT}abc": "abc/Qwen/Qwen3-8B"},
    ],
)
def test_names_are_short_and_distinct(names):
    assert short_names(list(names)) == list(names.values())


def test_the_current_folder_has_its_own_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert short_names(["."]) == [tmp_path.name]
