import json

import pytest

from support.chat_server import chat_server
from support.evaluation import KEY, PROMPTS, write_prompts
from vllm_hangul_bias.cli import main


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write_prompts(PROMPTS)


@pytest.fixture
def mock():
    with chat_server() as server:
        yield server


@pytest.fixture
def evaluate(capsys):
    """Run the command; return its status, its columns by policy, and its messages."""

    def run(server, *options):
        target = ["--base-url", server.url.removesuffix("/v1") + "/v1"] if server else []
        status = main(["eval", "--prompts", "prompts.txt", "--json", *target, *options])
        out, err = capsys.readouterr()
        columns = json.loads(out)["policies"] if out else []
        return status, {column["policy"]: column for column in columns}, err

    return run
