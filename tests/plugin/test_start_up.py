"""What stops a server from starting, and what must not."""

import inspect
import logging
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from transformers import AutoTokenizer

from support.marked_tokenizer import with_markers
from support.releases import RELEASE, needs_v2
from support.sampler import Engine, config, params
from support.server import HARNESS, MODEL, serve
from support.toy import toy
from vllm_hangul_bias.categories.mask_file import save_masks
from vllm_hangul_bias.vllm import HangulBiasProcessor, hooks
from vllm_hangul_bias.vllm.gate import Gate
from vllm_hangul_bias.vllm.names import check_vllm_version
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
        ({"default": "ko", "mode": "shadw"}, "Did you mean 'shadow'"),
        ({"default": "ko", "mode": None}, "Unknown mode"),
        ({"default": "ko", "lock": "false"}, "true or false"),
        ({"lock": True}, "needs a 'default'"),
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
    monkeypatch.setattr(Gate, "serving", Gate(made))
    monkeypatch.setattr(logging.getLogger("vllm.hangul_bias"), "handlers", [caplog.handler])
    for template, tool_parser in ((None, "hermes"), ("<my_think>", "apertus")):
        assert not caplog.text
        renderer = SimpleNamespace(chat_template=template)
        by_release = {
            "online_renderer": renderer,
            "openai_serving_render": renderer,
            "chat_template": template,
            "chat_template_content_format": "auto",
        }
        taken = inspect.signature(OpenAIServingChat.__init__).parameters
        OpenAIServingChat(
            MagicMock(model_config=made.model_config, renderer=MagicMock(tokenizer=None)),
            MagicMock(),
            "assistant",
            **{name: value for name, value in by_release.items() if name in taken},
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


def test_a_kernel_that_miscounts_stops_start_up(monkeypatch):
    monkeypatch.setattr("vllm_hangul_bias_kernels.layout.TOP_AFTER", 0)
    with pytest.raises(RuntimeError, match=r"^hangul_bias cannot start.*finds overrides at \[\]"):
        Engine(config({"mode": "report"}))


def test_set_ups_that_would_miscount(monkeypatch):
    counting, enforcing = config({"mode": "report"}), config()
    for made in (counting, enforcing):
        made.speculative_config = SimpleNamespace(
            rejection_sample_method="standard", num_speculative_tokens=63
        )
    with pytest.raises(ValueError, match="at most 62 speculative"):
        Gate(counting)
    for made in (counting, enforcing):
        made.parallel_config = SimpleNamespace(enable_batch_sharded_sampling=True)
    with pytest.raises(ValueError, match="one rank's share"):
        Gate(counting)
    monkeypatch.setattr("vllm.envs.VLLM_USE_RAY_V2_EXECUTOR_BACKEND", False, raising=False)
    for made in (counting, enforcing):
        made.parallel_config.distributed_executor_backend = "ray"
    with pytest.raises(ValueError, match="older Ray executor"):
        Gate(counting)
    assert Gate(enforcing).policy(None).is_off


@pytest.mark.parametrize("given", [{"mode": "shadow"}, {"lock": True}])
def test_mode_and_lock_need_the_entry_point(monkeypatch, given):
    made = config({"default": "ko", **given})
    monkeypatch.setattr(hooks.register, "cache_info", lambda: SimpleNamespace(currsize=0))
    with pytest.raises(ValueError, match="Add hangul_bias to VLLM_PLUGINS"):
        Engine(made)


@needs_v2
@pytest.mark.parametrize("flag", ["enable_sleep_mode", "enable_cumem_allocator"])
def test_sleep_mode_is_refused_where_it_would_discard_the_masks(monkeypatch, flag):
    made = config()
    monkeypatch.setattr(made.model_config, flag, True)
    if RELEASE >= (0, 34):
        assert Engine(made).processors
        monkeypatch.setattr("vllm.__version__", "0.33.0")
    with pytest.raises(ValueError, match="Remove --enable-sleep-mode"):
        Engine(made)


@pytest.mark.server
def test_a_runner_that_builds_no_processor_stops_start_up():
    flags = ("--logits-processors", "hangul_bias", "--worker-cls", "silent_platform.Worker")
    with (
        pytest.raises(RuntimeError, match=r"cannot start\. The model runner .* builds no custom"),
        serve(*flags, VLLM_WORKER_MULTIPROC_METHOD="spawn"),
    ):
        pass


@needs_v2
def test_the_check_leaves_the_history_as_it_was():
    assert not Engine(config(), slots=1, positions=2).states.all_token_ids.gpu.any()


def test_a_client_cannot_forge_what_the_frontend_reads():
    forged = {"hangul_bias_reading": [1, 1, "utf8", "", "", True, []]}
    with pytest.raises(ValueError, match="Unknown field"):
        Gate(config({"default": "ko"})).policy(forged)


def test_every_spelling_of_the_name_loads_one_processor():
    made = config(logits_processors=("hangul_bias", HangulBiasProcessor, CLASS_PATH))
    assert len(Engine(made).processors) == 1


def test_without_the_flag_nothing_loads_and_a_policy_is_refused():
    from vllm.v1.engine.input_processor import InputProcessor

    unflagged = config(logits_processors=())
    assert Engine(unflagged).processors == []
    frontend = InputProcessor(unflagged)

    def validate(given):
        frontend.process_inputs(
            "id", {"type": "token", "prompt_token_ids": [5]}, given, ("generate",)
        )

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


def run_python(code):
    env = os.environ | {"PYTHONPATH": str(HARNESS)}
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)


UNFIT = """
import vllm, vllm.entrypoints.openai.completion.protocol as module
from vllm.engine.arg_utils import EngineArgs
{damage}
EngineArgs({model!r}).create_model_config()
print("unharmed")
EngineArgs({model!r}, logits_processors=["hangul_bias"]).create_model_config()
"""


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("vllm.__version__ = '0.21.0'", "needs vLLM 0.22 or later, and this is 0.21.0"),
        ("del module.CompletionRequest.to_beam_search_params", "does not fit"),
    ],
)
def test_an_old_or_changed_vllm_stops_only_those_who_name_the_plugin(damage, message):
    code = UNFIT.format(damage=damage, model=MODEL)
    result = run_python(code)
    assert "unharmed" in result.stdout
    assert message in result.stderr.splitlines()[-1]


def test_importing_the_processor_loads_no_kernel():
    code = (
        "import sys, torch; from vllm_hangul_bias.vllm import HangulBiasProcessor; "
        "kernels = [m for m in sys.modules if 'hangul' in m and 'triton' in m]; "
        "print(torch.cuda.is_initialized(), kernels)"
    )
    assert run_python(code).stdout.endswith("False []\n")


@pytest.mark.parametrize("version", ["0.22.0+solar", "0.22.1rc1.dev7+g1a2b3c", "0.1.dev16+g1a2b3c"])
def test_a_forks_version_is_accepted(monkeypatch, version):
    monkeypatch.setattr("vllm.__version__", version)
    assert check_vllm_version() is None


WRAPPED = """
import gc, types
from vllm.engine.arg_utils import EngineArgs
for flag in ([], ["hangul_bias"]):
    EngineArgs({model!r}, logits_processors=flag).create_model_config()
    functions = (f for f in gc.get_objects() if type(f) is types.FunctionType)
    ours = (f for f in functions if "hangul_bias/vllm/wrapping" in f.__code__.co_filename)
    print("wrapped", *sorted({{f.__name__ for f in ours if hasattr(f, "__wrapped__")}}))
"""


def test_without_the_flag_only_what_refuses_a_policy_is_wrapped():
    lines = run_python(WRAPPED.format(model=MODEL)).stdout.splitlines()
    without, flagged = ({*line.split()[1:]} for line in lines if line.startswith("wrapped"))
    gate = {"_build_logits_processors_params_validator"}
    assert without == (gate if RELEASE >= (0, 31) else {"__init__", "process_inputs"}) | {
        "create_model_config",
        "create_chat_completion",
        "render_chat_request",
        "serve_tokens",
        "to_sampling_params",
        "to_beam_search_params",
    }
    assert "get_route_handler" in flagged
    assert "process_outputs" not in flagged
