"""The package works away from the checkout, installed from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from support.server import MODEL
from support.shared_data import ROOT

LOAD_IN_VLLM = """
import vllm_hangul_bias, vllm_hangul_bias_kernels
from support.sampler import Engine, config, params
engine = Engine(config())
row = engine.process({engine.add(params("ko"), [5]): ()})
print(row.min().item(), vllm_hangul_bias.__file__, vllm_hangul_bias_kernels.__file__)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_copy_runs_try_and_loads_in_vllm(tmp_path, source):
    pytest.importorskip("vllm")
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout")
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin" / "pip", "install", "--no-deps", requirement)
    # Borrow the dependencies. The .pth files beside them, which lead to the checkout, stay unread.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(ROOT / "tests" / "support", tmp_path / "support")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}

    shown = run(venv / "bin" / "hangul-bias", "try", MODEL, "Hi", "--max-tokens", "2", **options)
    assert "With ko: 0 stray characters" in shown
    lowest, *files = run(venv / "bin" / "python", "-c", LOAD_IN_VLLM, **options).split()[-3:]
    assert float(lowest) == -3e4
    assert all(file.startswith(str(site)) for file in files)
    assert (site / "vllm_hangul_bias" / "tools" / "templates" / "base.html").exists()
