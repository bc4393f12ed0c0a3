import subprocess
import sys

import pytest

from support.server import MODEL
from support.shared_data import ROOT
from vllm_hangul_bias.categories.mask_file import load_masks
from vllm_hangul_bias.cli import main


@pytest.fixture
def ids(tmp_path):
    path = tmp_path / "ids.txt"
    path.write_text("token_bias = [0,100,200]")
    return path


def test_the_script_writes_a_mask_file_with_a_list(tmp_path, ids):
    command = [sys.executable, ROOT / "scripts" / "build_masks.py", MODEL, "-o", tmp_path / "masks"]
    shown = subprocess.check_output([*command, "--category", f"Mine={ids}"], text=True)
    assert "ids.mine: 2 tokens (1 control tokens left out" in shown
    assert load_masks(tmp_path / "masks").mask("ids.mine").nonzero()[0].tolist() == [100, 200]


def test_it_overwrites_no_input(ids, capsys):
    assert main(["masks", MODEL, "-o", str(ids), "--category", f"mine={ids}"]) == 2
    assert main(["masks", str(ids), "-o", str(ids)]) == 2
    assert capsys.readouterr().err.count("already reads or writes") == 2
    assert ids.read_text() == "token_bias = [0,100,200]"
