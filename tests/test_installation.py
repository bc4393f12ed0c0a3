"""The package works away from the checkout, installed from a wheel and from a git URL."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from support.families import save_folder, small_backend, small_sentencepiece
from support.server import MODEL
from support.shared_data import ROOT
from support.vocabularies import rank_file
from vllm_hangul_bias.extras import naming_missing_extras
from vllm_hangul_bias.version import __version__

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
UV = (sys.executable, "-m", "uv")
MAX_INSTALLED_BYTES = 300e6
LOAD_IN_VLLM = """
import vllm_hangul_bias, vllm_hangul_bias_kernels
from support.sampler import Engine, config, params
engine = Engine(config())
row = engine.process({engine.add(params("ko"), [5]): ()})
print(row.min().item(), vllm_hangul_bias.__file__, vllm_hangul_bias_kernels.__file__)
"""


class Environment:
    """A new virtual environment that cannot see the checkout, or the libraries of the tests."""

    def __init__(self, folder, *install):
        self.folder, self.bin = folder, folder / "venv" / "bin"
        self.run(*UV, "venv", "--python", sys.executable, "venv")
        self.install(*install)
        (self.site,) = folder.glob("venv/lib/*/site-packages")

    def run(self, *command, status=0):
        env = os.environ | {"PYTHONPATH": ""}
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, env=env)
        assert done.returncode == status, done.stderr[-3000:]
        return done

    def install(self, *arguments):
        self.run(*UV, "pip", "install", "--python", self.bin / "python", *arguments)

    def hangul_bias(self, *arguments, status=0):
        return self.run(self.bin / "hangul-bias", *arguments, status=status)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_base_install_is_light_and_runs_the_text_commands(tmp_path, wheel, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout")
    requirement = wheel
    if source == "git":
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True)
        requirement = f"git+{ROOT.as_uri()}@{commit.strip()}"
    # pip compiles what it installs, so the size counts the bytecode.
    base = Environment(tmp_path, "--compile-bytecode", requirement)
    assert sum(path.lstat().st_size for path in base.site.rglob("*")) < MAX_INSTALLED_BYTES
    assert base.hangul_bias("--version").stdout == f"hangul-bias {__version__}\n"

    (tmp_path / "answers.jsonl").write_text('{"text": "내일 會議"}\n')
    assert "會議" in base.hangul_bias("check", "answers.jsonl", status=1).stdout
    other_families = [rank_file("qwen"), small_sentencepiece(tmp_path / "tokenizer.model")]
    shown = base.hangul_bias("analyze", MODEL, *other_families, "--html", "page.html").stdout
    assert "49,152" in shown and "151,643" in shown
    assert "<script>" in (tmp_path / "page.html").read_text()
    backend = small_backend()
    model = save_folder(tmp_path / "model", backend)
    base.hangul_bias("masks", model, "-o", "masks")
    with_policy = ["--masks", "masks", "--policy", "ko, latin=ban"]
    explained = json.loads(base.hangul_bias("explain", model, "a가", *with_policy, "--json").stdout)
    assert (explained[0]["refused"], explained[-1]["refused"]) == (True, False)
    exported = json.loads(base.hangul_bias("export", model, *with_policy).stdout)
    assert exported[str(backend.token_to_id("a"))] == -100


def test_a_missing_extra_is_one_line_with_a_command_that_works(tmp_path, wheel):
    def advised(line):
        pip, install, *libraries = shlex.split(line.partition("Run: ")[2])
        assert (pip, install) == ("pip", "install")
        return libraries

    def assert_advises(extra, line):
        assert f"[{extra}]" in line and line.count("\n") <= 1
        assert set(map(Requirement, advised(line))) == set(map(Requirement, EXTRAS[extra]))

    base = Environment(tmp_path, wheel)
    (tmp_path / "bert").mkdir()
    (tmp_path / "bert" / "vocab.txt").write_text("[UNK]\n가\n")
    for command in (["try", MODEL, "Hi"], ["eval", MODEL], ["analyze", "bert"]):
        assert_advises("transformers", base.hangul_bias(*command, status=2).stderr)
    failed = base.run(base.bin / "python", "-c", "import vllm_hangul_bias.hf", status=1)
    assert_advises("transformers", failed.stderr.splitlines()[-1])

    line = base.hangul_bias("eval", "--base-url", "http://127.0.0.1/v1", status=2).stderr
    assert_advises("eval", line)
    base.install(*advised(line))
    base.run(base.bin / "python", "-c", "import vllm_hangul_bias.tools.evaluate.server_backend")


def test_a_module_of_no_extra_keeps_its_own_error():
    with pytest.raises(ModuleNotFoundError, match=r"^No module named"), naming_missing_extras():
        import no_such_module  # noqa: F401


def test_each_dependency_is_capped_at_the_release_that_is_tested():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    locked = dict(line.split("==") for line in lines if not line.startswith("#"))
    for_users = [line for extra in EXTRAS if extra != "dev" for line in EXTRAS[extra]]
    for requirement in map(Requirement, PROJECT["dependencies"] + for_users):
        tested = Version(locked[requirement.name])
        breaking = f"{tested.major + 1}" if tested.major else f"0.{tested.minor + 1}"
        assert tested in requirement.specifier, requirement
        assert breaking not in requirement.specifier, requirement


def test_an_installed_copy_runs_try_and_loads_in_vllm(tmp_path, wheel):
    pytest.importorskip("vllm")
    full = Environment(tmp_path, "--no-deps", wheel)
    # Borrow the dependencies. The .pth files beside them, which lead to the checkout, stay unread.
    (full.site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(ROOT / "tests" / "support", tmp_path / "support")

    shown = full.hangul_bias("try", MODEL, "Hi", "--policy", "ko", "--max-tokens", "2").stdout
    assert "With ko: 0 stray characters" in shown
    lowest, *files = full.run(full.bin / "python", "-c", LOAD_IN_VLLM).stdout.split()[-3:]
    assert float(lowest) == -3e4
    assert all(file.startswith(str(full.site)) for file in files)
