"""The offline `LLM`, in a process of its own."""

import json
import os
import subprocess
import sys

import pytest

from support.conversations import CONVERSATIONS, LURES
from support.server import HARNESS, MODEL, token_id
from vllm_hangul_bias.tokenizer import load_vocabulary

pytestmark = pytest.mark.server

PROGRAM = """
import json, sys
from vllm import LLM, SamplingParams
from vllm.sampling_params import BeamSearchParams

def refusal(call):
    try:
        call()
    except Exception as error:
        return str(error)

if __name__ == "__main__":
    model, lure, result, options, chats = sys.argv[1:]
    llm = LLM(
        model, logits_processors=["hangul_bias"],
        additional_config={"hangul_bias": {"default": "ko", "mode": "report"}},
        worker_cls="cpu_shim.Worker", enforce_eager=True, dtype="float32", max_model_len=256,
        max_num_seqs=4, kv_cache_memory_bytes=1 << 26, compilation_config={"custom_ops": ["none"]},
        **json.loads(options),
    )
    def generate(*policies):
        params = [
            SamplingParams(max_tokens=5, temperature=0, logit_bias={int(lure): 100},
                           extra_args=policy and {"hangul_bias": policy})
            for policy in policies
        ]
        return llm.generate(["One of"] * len(params), params)
    outputs = generate("off", None, {"preset": "ko-strict", "hangul": 60})
    two = SamplingParams(max_tokens=3, n=2, seed=0, logit_bias={int(lure): 100})
    found = {
        "bad": refusal(lambda: generate("kor")),
        "beams": refusal(lambda: llm.beam_search([{"prompt": "a"}], BeamSearchParams(2, 1))),
        "texts": [output.outputs[0].text for output in outputs],
        "reports": [output.hangul_bias for output in (*outputs, *llm.generate("One of", two))],
    }
    found["auto"] = [
        llm.chat(messages, SamplingParams(max_tokens=1, temperature=0, logit_bias={token: 100},
                                          extra_args={"hangul_bias": "auto"}))[0].outputs[0].text
        for messages, token in json.loads(chats)
    ]
    with open(result, "w") as file:
        json.dump(found, file)
"""


def run_offline(folder, model=MODEL, chats=(), **options):
    (folder / "program.py").write_text(PROGRAM)
    env = os.environ | {
        "PYTHONPATH": str(HARNESS),
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": "1",
        "VLLM_ENABLE_V1_MULTIPROCESSING": "1" if options else "0",
    }
    lure = load_vocabulary(model).tokens.index("的".encode())
    arguments = [model, str(lure), "result.json", json.dumps(options), json.dumps(chats)]
    done = subprocess.run(
        [sys.executable, "program.py", *arguments],
        cwd=folder, env=env, capture_output=True, text=True, timeout=900,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return json.loads((folder / "result.json").read_text())


@pytest.fixture(scope="module")
def one_process(tmp_path_factory):
    chats = [(chat, token_id(text.encode())) for chat, _ in CONVERSATIONS for text in LURES]
    return run_offline(tmp_path_factory.mktemp("offline"), chats=chats)


def test_auto_follows_the_conversation(one_process):
    written = iter(one_process["auto"])
    for _, passing in CONVERSATIONS:
        assert [text for text in LURES if next(written) == text] == passing


def test_offline_llm(one_process):
    off, default, strict = one_process["texts"]
    assert off == "的" * 5
    assert default
    assert default.isascii()
    assert "가" <= strict.strip()[0] <= "힣"
    assert "Did you mean 'ko'" in one_process["bad"]
    assert "beam search" in one_process["beams"]


def test_each_output_has_its_report(one_process):
    # The lure is on top at every step, and is either Han or no way to go on with a syllable.
    assert one_process["reports"] == [
        {"policy": "off", "overrides": 0},
        {"policy": "ko", "overrides": 5},
        {"policy": "ko-strict, hangul=60", "overrides": 5},
        {"policy": "ko", "overrides": 2 * 3},
    ]


def test_two_pipeline_stages_reach_the_same_result(one_process, tmp_path):
    assert run_offline(tmp_path, pipeline_parallel_size=2) == one_process | {"auto": []}


def test_two_tensor_parallel_ranks_reach_the_same_result(tmp_path):
    # Each rank samples for itself, so one that differed would spoil the next step.
    # The usual model has an odd number of heads.
    split = run_offline(tmp_path, "distilbert/distilgpt2", tensor_parallel_size=2)
    assert split == run_offline(tmp_path, "distilbert/distilgpt2")
    assert ["的" in text for text in split["texts"]] == [True, False, False]
