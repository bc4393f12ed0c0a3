import json

import pytest

from support.shared_data import data_file
from vllm_hangul_bias.tools.readers.requests import read_requests
from vllm_hangul_bias.tools.readers.rows import Source

MESSAGES = [{"role": "user", "content": "하나"}]


def read_prompts(source):
    return [request.conversation[-1].text for request in read_requests(source)]


def read(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return read_prompts(Source(str(tmp_path / name)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "하나, 둘 \n\n[필독] 셋\n"),
        ("a.csv", '질문 목록\n\n번호,질문\n1,"하나, 둘"\n2,\n3,[필독] 셋\n'),
        ("a.txt", "번호\t질문\n1\t하나, 둘\n2\t[필독] 셋\n"),
        ("a.jsonl", '{"prompt": "하나, 둘"}\n{"prompt": null}\n"[필독] 셋"'),
    ],
)
def test_formats(tmp_path, name, content):
    assert read(tmp_path, name, content) == ["하나, 둘", "[필독] 셋"]


@pytest.mark.parametrize("first", ["질문, 답변 꼴로 써 줘", "하나\t둘", "질문"])
def test_prose_is_no_header(tmp_path, first):
    assert read(tmp_path, "a.txt", f"{first}\n셋") == [first, "셋"]


def test_batch_input(tmp_path):
    line = {"custom_id": "1", "method": "POST", "body": {"model": "m", "messages": MESSAGES}}
    assert read(tmp_path, "a.jsonl", json.dumps(line)) == ["하나"]


def test_no_prompts(tmp_path):
    with pytest.raises(ValueError, match="holds no prompts"):
        read(tmp_path, "a.csv", "prompt\n")


@pytest.mark.parametrize(("name", "count"), [("korean", 100), ("english_asking_korean", 99)])
def test_benchmark_prompts(name, count):
    assert len(read_prompts(Source(str(data_file(f"lcb/prompts_{name}.csv"))))) == count
