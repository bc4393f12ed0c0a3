"""Every method that the plugin wraps, and the entry point. Safe to import on any vLLM."""

import logging
from enum import Enum, auto
from functools import cache
from typing import Any

from vllm_hangul_bias.vllm.names import INSTALL, LOGGER, NAME, check_vllm_version
from vllm_hangul_bias.vllm.wrapping import Hook, Unfit, wrap_all

logger = logging.getLogger(LOGGER)


class When(Enum):
    LOADED = auto()  # in every process, so that the bare name works
    CONFIGURED = auto()  # in a frontend, so that a policy is refused even without the flag
    NAMED = auto()  # in a frontend that has the flag
    REPORTING = auto()  # there, in the modes `report` and `shadow`
    IN_WORKER = auto()  # wherever the processor is imported
    V2_HISTORY = auto()  # on one tensor of a V2 model runner
    COUNTING_RUNNER = auto()  # on the platform's model runner, in `report` and `shadow`
    COUNTING_OUTPUT = auto()  # on that runner's asynchronous output


_API = "vllm.entrypoints"
_CHAT = f"{_API}.openai.chat_completion.serving:OpenAIServingChat"
_INPUTS = "vllm.v1.engine.input_processor:InputProcessor"
_OUTPUTS = "vllm.v1.engine.output_processor:OutputProcessor"
_VALIDATOR = f"{_INPUTS}._build_logits_processors_params_validator"
_RENDER = f"{_API}.scale_out.render.serving:ServingRender.render_chat_request"
_TOKENS = f"{_API}.scale_out.token_in_token_out.serving:ServingTokens.serve_tokens"
_BEAM_REQUESTS = (
    f"{_API}.openai.chat_completion.protocol:ChatCompletionRequest",
    f"{_API}.openai.completion.protocol:CompletionRequest",
    f"{_API}.speech_to_text.transcription.protocol:TranscriptionRequest",
    f"{_API}.speech_to_text.translation.protocol:TranslationRequest",
)
_REQUESTS = (*_BEAM_REQUESTS, f"{_API}.openai.responses.protocol:ResponsesRequest")
_SCORERS = (
    "generate.generative_scoring.serving:ServingGenerativeScoring.create_generative_scoring",
    "openai.generative_scoring.serving:OpenAIServingGenerativeScoring.create_generative_scoring",
    "generate.structured_decisions.serving:ServingStructuredDecisions.create_decision",
    "openai.decisions.serving:OpenAIServingDecisions.create_decisions",
)

HOOKS: dict[When, list[Hook]] = {
    When.LOADED: [
        Hook("vllm.engine.arg_utils:EngineArgs.create_model_config", "flag:take_flag"),
    ],
    When.CONFIGURED: [
        Hook(_VALIDATOR, "frontend:build_validator"),
        Hook(f"{_CHAT}.create_chat_completion", "frontend:take_chat_request"),
        Hook(_RENDER, "frontend:take_chat_request"),
        Hook(_TOKENS, "frontend:take_token_request"),
        *(Hook(f"{r}.to_sampling_params", "frontend:deliver_policy") for r in _REQUESTS),
        *(Hook(f"{r}.to_beam_search_params", "frontend:check_beam_search") for r in _BEAM_REQUESTS),
        # Before vLLM 0.31.
        Hook(f"{_INPUTS}.__init__", "frontend:make_gate", _VALIDATOR),
        Hook(f"{_INPUTS}.process_inputs", "frontend:admit", _VALIDATOR),
        # Before vLLM 0.25.
        Hook(
            f"{_API}.serve.render.serving:OpenAIServingRender.render_chat_request",
            "frontend:take_chat_request",
            _RENDER,
        ),
        Hook(
            f"{_API}.serve.disagg.serving:ServingTokens.serve_tokens",
            "frontend:take_token_request",
            _TOKENS,
        ),
    ],
    When.NAMED: [
        Hook(f"{_INPUTS}.process_inputs", "reading:read_prompt"),
        Hook("vllm.v1.engine.async_llm:AsyncLLM.add_request", "reading:read_ahead"),
        Hook(f"{_CHAT}.__init__", "frontend:learn_chat_set_up"),
        Hook(
            f"{_API}.generate.beam_search.offline:BeamSearchOfflineMixin.beam_search",
            "frontend:check_offline_beam_search",
        ),
        Hook("fastapi.routing:APIRoute.get_route_handler", "responses:follow_calls"),
        *(Hook(f"{_API}.{s}", "frontend:take_scoring_request", is_optional=True) for s in _SCORERS),
    ],
    When.REPORTING: [
        Hook(f"{_OUTPUTS}.add_request", "reports:open_report"),
        Hook(f"{_OUTPUTS}.process_outputs", "reports:count_overrides"),
    ],
    When.IN_WORKER: [
        Hook(
            "vllm.v1.worker.worker_base:WorkerWrapperBase.initialize_from_config",
            "worker:check_runner",
        ),
    ],
    When.V2_HISTORY: [Hook("stage_write", "admitted:AdmittedTokens.listen")],
    When.COUNTING_RUNNER: [Hook("sample_tokens", "overrides:collect")],
    When.COUNTING_OUTPUT: [Hook("get_output", "overrides:deliver")],
}


@cache
def register() -> None:
    """Called by vLLM in each of its processes, whether or not the flag names the plugin."""
    try:
        wrap_all(HOOKS[When.LOADED])
    except Unfit as error:
        # With the flag, vLLM goes on to refuse the bare name itself.
        logger.warning("The name %s will not work on this vLLM: %s. Run: %s", NAME, error, INSTALL)


def is_registered() -> bool:
    return register.cache_info().currsize > 0


@cache
def install(when: When, owner: Any = None) -> None:
    """Install some of the hooks, once, or raise RuntimeError and install none of them."""
    check_vllm_version()
    try:
        wrap_all(HOOKS[when], owner)
    except Unfit as error:
        raise RuntimeError(f"{NAME} does not fit this vLLM: {error}. Run: {INSTALL}") from error
