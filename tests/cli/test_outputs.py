"""No command destroys its input, or opens a private file to others."""

import os
from pathlib import Path

import pytest

from support.families import save_folder, small_backend
from vllm_hangul_bias.cli import main

pytestmark = pytest.mark.parametrize(
    "command", [["export", "--policy", "ko", "-o"], ["masks", "-o"], ["analyze", "--html"]], ids=str
)


@pytest.fixture(autouse=True)
def model_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_folder(tmp_path / "model", small_backend())


@pytest.mark.parametrize(
    ("model", "output"),
    [
        ("model", "model/tokenizer.json"),
        ("model", "model/../model/tokenizer_config.json"),
        ("model/tokenizer.json", "model/tokenizer_config.json"),
        ("model", "link"),
    ],
)
def test_no_file_of_the_tokenizer_is_overwritten(capsys, command, model, output):
    Path("link").symlink_to("model/tokenizer.json")
    earlier = Path(output).read_bytes()
    assert main([*command, output, model]) == 2
    assert "already reads" in capsys.readouterr().err
    assert Path(output).read_bytes() == earlier


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_earlier_output_keeps_its_permissions(command, mode):
    output = Path("model", "output")
    assert main([*command, str(output), "model"]) == 0
    assert output.stat().st_mode == Path("model", "tokenizer_config.json").stat().st_mode
    output.write_bytes(b"")
    output.chmod(mode)
    if os.geteuid() == 0:
        os.chown(output, 1234, 5678)
    earlier = output.stat()
    assert main([*command, str(output), "model"]) == 0
    now = output.stat()
    assert now.st_size
    assert (now.st_mode, now.st_uid, now.st_gid) == (
        earlier.st_mode,
        earlier.st_uid,
        earlier.st_gid,
    )
