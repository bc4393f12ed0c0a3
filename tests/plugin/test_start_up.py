"""What stops a server from starting, and what must not."""

import logging
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from transformers import AutoTokenizer

from support.marked_tokenizer import with_markers
from support.sampler import Engine, config, params
from support.server import MODEL
from support.toy import toy
from vllm_hangul_bias.categories.mask_file import save_masks
from vllm_hangul_bias.vllm import HangulBiasProcessor, frontend
from vllm_hangul_bias.vllm.gate import Gate
from vllm_hangul_bias_kernels.layout import pack_tables

CLASS_PATH = "vllm_hangul_bias.vllm:HangulBiasProcessor"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"default": "kor"}, "default policy is wrong.*Did you mean 'ko'"),
        ({"defualt": "ko"}, "Did you mean 'default'"),
        ({"default": "ids.mine=1"}, "Unknown ID list"),
        ({"masks": "absent.safetensors"}, "no mask file"),
        ({"masks": 3}, "path of a mask file"),
        ({"markers": {"thinking": "<a>"}}, "'markers' is wrong"),
        ({"markers": "harmony"}, "'markers' does not fit"),
        ("ko", "settings are an object"),
    ],
)
def test_bad_settings(settings, cause):
    for start in (Gate, Engine):
        with pytest.raises(ValueError, match=f"^hangul_bias cannot start.*{cause}"):
            start(config(settings))


@pytest.mark.parametrize(
    ("parser", "bias"), [("deepseek_r1", 0), ("minimax_m2_append_think", -1e4)]
)
def test_a_thought_that_the_user_sees_gets_the_policy(tmp_path, parser, bias):
    marked = with_markers(tmp_path)
    encode = AutoTokenizer.from_pretrained(marked).encode
    engine = Engine(config({"default": "ko"}, tokenizer=marked, reasoning_parser=parser))
    assert engine.biases(engine.add(params(), encode("Q <think>\n")), encode("的")) == [bias]


def test_the_chat_endpoint_warns_of_an_unknown_format(monkeypatch, caplog):
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    made = config()
    monkeypatch.setattr(frontend, "_serving_gate", Gate(made))
    monkeypatch.setattr(logging.getLogger("vllm.hangul_bias"), "handlers", [caplog.handler])
    for template, tool_parser in ((None, "hermes"), ("<my_think>", "apertus")):
        assert not caplog.text
        OpenAIServingChat(
            MagicMock(model_config=made.model_config, renderer=MagicMock(tokenizer=None)),
            MagicMock(),
            "assistant",
            online_renderer=SimpleNamespace(chat_template=template),
            request_logger=None,
            tool_parser=tool_parser,
        )
    assert "('<my_think>') shows thoughts" in caplog.text
    assert "'apertus' reads tool calls" in caplog.text


def test_a_foreign_or_cut_mask_file(tmp_path):
    path = tmp_path / "masks"
    save_masks(toy(0, 701).masks, path)
    with pytest.raises(ValueError, match="another tokenizer"):
        Gate(config({"masks": str(path)}))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="cut short"):
        Gate(config({"masks": str(path)}))


def test_set_ups_that_would_ignore_a_policy(monkeypatch):
    with pytest.raises(ValueError, match="needs the tokenizer"):
        Gate(config(skip_tokenizer_init=True))
    for method in ("fly", "synthetic"):
        speculating = config()
        speculating.speculative_config = SimpleNamespace(rejection_sample_method=method)
        with pytest.raises(ValueError, match="banned draft"):
            Gate(speculating)
    with monkeypatch.context() as patch:
        patch.setitem(vars(config().model_config), "is_diffusion", True)
        with pytest.raises(ValueError, match="diffusion"):
            Gate(config())
    monkeypatch.setenv("VLLM_USE_RUST_FRONTEND", "1")
    with pytest.raises(ValueError, match="Rust"):
        Gate(config())


@pytest.mark.parametrize(
    ("constant", "wrong"),
    [("BROKEN", -2e4), ("QUOTED", 3), ("PALETTE", 128), ("LAST_BINDING", 9)],
)
def test_a_kernel_that_gives_other_results_stops_start_up(monkeypatch, constant, wrong):
    def with_a_wrong_constant(*arguments):
        places, packed = pack_tables(*arguments)
        return places._replace(**{constant: wrong}), packed

    monkeypatch.setattr("vllm_hangul_bias_kernels.layout.pack_tables", with_a_wrong_constant)
    with pytest.raises(RuntimeError, match=r"^hangul_bias cannot start.*torch path differ in"):
        Engine(config())


def test_the_check_leaves_the_history_as_it_was():
    assert not Engine(config(), slots=1, positions=2).states.all_token_ids.gpu.any()


def test_a_client_cannot_forge_what_the_frontend_reads():
    forged = {"hangul_bias_reading": [1, 1, "utf8", "", "", True, []]}
    with pytest.raises(ValueError, match="Unknown field"):
        Gate(config({"default": "ko"})).policy(forged)


def test_every_spelling_of_the_name_loads_one_processor():
    made = config(logits_processors=("hangul_bias", HangulBiasProcessor, CLASS_PATH))
    assert [type(p) for p in Engine(made).processors] == [HangulBiasProcessor]


def test_without_the_flag_nothing_loads_and_a_policy_is_refused():
    from vllm.v1.engine.input_processor import InputProcessor

    unflagged = config(logits_processors=())
    assert Engine(unflagged).processors == []
    validate = InputProcessor(unflagged).validate_logits_processors_params
    validate(params())
    with pytest.raises(Exception, match="without --logits-processors hangul_bias"):
        validate(params("ko"))
    with pytest.raises(ValueError, match="Add --logits-processors hangul_bias"):
        Gate(config({"default": "ko"}, logits_processors=()))


def test_another_processor_loads_as_before(tmp_path, monkeypatch):
    (tmp_path / "my-processor.py").write_text("class Mine: pass")
    monkeypatch.syspath_prepend(tmp_path)
    assert Gate(config(logits_processors=("my-processor:Mine",))).policy(None).is_off


def test_beam_search_under_off_needs_logprobs_that_the_default_cannot_reach():
    off = {"hangul_bias": "off"}
    Gate(config({"default": "ko"})).refuse_beam_search(off)
    with pytest.raises(ValueError, match="even under 'off'"):
        Gate(config({"default": "ko"}, logprobs_mode="processed_logprobs")).refuse_beam_search(off)


def test_validate_params_raises_only_value_error():
    HangulBiasProcessor.validate_params(params(1.0))
    for policy in (1, float("inf"), ["ko"], {"latin": None}, b"ko"):
        with pytest.raises(ValueError, match="hangul_bias"):
            HangulBiasProcessor.validate_params(params(policy))


UNFIT = """
import vllm, vllm.v1.engine.input_processor as module
from vllm.engine.arg_utils import EngineArgs
{damage}
EngineArgs({model!r}).create_model_config()
print("unharmed")
EngineArgs({model!r}, logits_processors=["hangul_bias"]).create_model_config()
"""


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("vllm.__version__ = '0.33.0'", "needs vLLM 0.34 or later, and this is 0.33.0"),
        ("del module.InputProcessor._build_logits_processors_params_validator", "does not fit"),
    ],
)
def test_an_old_or_changed_vllm_stops_only_those_who_name_the_plugin(damage, message):
    code = UNFIT.format(damage=damage, model=MODEL)
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "unharmed" in result.stdout
    assert message in result.stderr.splitlines()[-1]


def test_importing_the_processor_loads_no_kernel():
    code = (
        "import sys, torch; from vllm_hangul_bias.vllm import HangulBiasProcessor; "
        "kernels = [m for m in sys.modules if 'hangul' in m and 'triton' in m]; "
        "print(torch.cuda.is_initialized(), kernels)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False []\n")
