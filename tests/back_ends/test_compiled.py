"""The kernels compile for real GPUs, once, into the code that their speed depends on."""

import json
import os
import subprocess
import sys

import pytest

from support.shared_data import ROOT
from support.vocabularies import real_vocabulary
from vllm_hangul_bias.categories.mask_file import save_masks
from vllm_hangul_bias.categories.masks import build_masks

pytest.importorskip("triton")


@pytest.fixture(scope="module")
def mask_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("masks") / "llama4.safetensors"
    save_masks(build_masks(real_vocabulary("llama4")), path)
    return path


def run_script(name, *arguments, **env):
    command = [sys.executable, ROOT / "scripts" / name, *arguments]
    return subprocess.check_output(command, env=os.environ | env, text=True)


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "gfx942"])
def test_kernels_compile(mask_file, target):
    output = run_script(
        "benchmarks/inspect_kernel.py", mask_file, "--target", target, TRITON_INTERPRET="0"
    )
    report, counting = (json.loads(output)[name] for name in (target, f"{target}, counting"))
    for kernel in (report, counting):
        assert (kernel["variants"], kernel["spilled"], kernel["launches in a step"]) == (1, 0, 1)
        assert kernel["16-byte loads"] > 0
        assert kernel["16-byte stores"] > 0
    # Counting takes half the block at a time, so a second read would bring it level.
    assert counting["16-byte loads"] < report["16-byte loads"]
    assert report["torch operations in a step"] == 0
    # Less than a byte a token, for the whole batch.
    assert 0 < report["bytes uploaded for 128 requests"] < len(real_vocabulary("llama4"))


def test_no_exemption_lengthens_the_longest_chain_much(mask_file):
    chains = json.loads(run_script("benchmarks/count_chains.py", mask_file, "--rows", "512"))
    plain = chains.pop("ko")["512"]
    assert len(chains) == 3
    assert all(plain <= chain["512"] <= 2 * plain for chain in chains.values())


def test_gpu_command_runs_small_on_a_cpu(mask_file):
    # As on a bare GPU machine, where none of these can be imported.
    absent = [
        "vllm",
        "pydantic",
        "transformers",
        "tokenizers",
        "regex",
        "fontTools",
        "rich",
        "babel",
        "msgspec",
        "sentencepiece",
        "tiktoken",
        "xopen",
        "huggingface_hub",
    ]
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent})); "
        f"sys.path.insert(0, {str(ROOT / 'scripts')!r}); sys.argv[1:] = [{str(mask_file)!r}]; "
        f"runpy.run_path({str(ROOT / 'scripts' / 'gpu_check.py')!r}, run_name='__main__')"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "agree bit for bit" in output
    assert "nothing is timed" in output
