"""Hooks in vLLM's frontend, so that every request's policy is delivered or refused.

Stock vLLM drops a top-level field, drops `vllm_xargs` under beam search, and validates a
streamed request only after it has answered 200.
"""

from typing import Any

from vllm.logger import init_logger

from vllm_hangul_bias.automaton.format_warnings import unknown_forms
from vllm_hangul_bias.vllm.gate import Gate, refusing
from vllm_hangul_bias.vllm.names import LOGGER, NAME, PARSERS_GRAMMAR
from vllm_hangul_bias.vllm.requests import own_fields, requested_policy, with_top_level
from vllm_hangul_bias.vllm.wrapping import Hook

logger = init_logger(LOGGER)

_ENTRYPOINTS = "vllm.entrypoints"
_BEAM_REQUESTS = (
    f"{_ENTRYPOINTS}.openai.chat_completion.protocol:ChatCompletionRequest",
    f"{_ENTRYPOINTS}.openai.completion.protocol:CompletionRequest",
    f"{_ENTRYPOINTS}.speech_to_text.transcription.protocol:TranscriptionRequest",
    f"{_ENTRYPOINTS}.speech_to_text.translation.protocol:TranslationRequest",
)
_REQUESTS = (*_BEAM_REQUESTS, f"{_ENTRYPOINTS}.openai.responses.protocol:ResponsesRequest")
# The Anthropic and Cohere APIs build a chat request from only the fields that they know.
_REBUILT = ("/v1/messages", "/v2/chat")

# An HTTP request does not know its engine, but a server has only one.
_serving_gate: Gate | None = None


def hooks() -> list[Hook]:
    return [
        (
            "vllm.v1.engine.input_processor:InputProcessor",
            "_build_logits_processors_params_validator",
            _build_validator,
        ),
        (
            f"{_ENTRYPOINTS}.generate.beam_search.offline:BeamSearchOfflineMixin",
            "beam_search",
            _offline_beam_search,
        ),
        (
            f"{_ENTRYPOINTS}.openai.chat_completion.serving:OpenAIServingChat",
            "create_chat_completion",
            _take_chat_request,
        ),
        (
            f"{_ENTRYPOINTS}.openai.chat_completion.serving:OpenAIServingChat",
            "__init__",
            _learn_chat_set_up,
        ),
        (
            f"{_ENTRYPOINTS}.scale_out.render.serving:ServingRender",
            "render_chat_request",
            _take_chat_request,
        ),
        (
            f"{_ENTRYPOINTS}.scale_out.token_in_token_out.serving:ServingTokens",
            "serve_tokens",
            _serve_tokens,
        ),
        *((request, "to_sampling_params", _to_sampling_params) for request in _REQUESTS),
        *((request, "to_beam_search_params", _to_beam_params) for request in _BEAM_REQUESTS),
    ]


def _build_validator(original: Any, input_processor: Any) -> Any:
    global _serving_gate
    validate_others = original(input_processor)
    gate = _serving_gate = input_processor.hangul_bias_gate = Gate(input_processor.vllm_config)

    def validate(params: Any) -> None:
        gate.admit(params.extra_args)
        validate_others(params)

    return validate


def _learn_chat_set_up(original: Any, serving: Any, *args: Any, **options: Any) -> None:
    """Only the chat endpoint is told the tool parser and the template."""
    original(serving, *args, **options)
    if _serving_gate and _serving_gate.markers:
        if given := getattr(options.get("online_renderer"), "chat_template", None):
            _serving_gate.use_chat_template(given)
        # Mistral's tokenizers have no template, and Cohere's have several.
        sources = (options.get("online_renderer"), serving.renderer.tokenizer)
        template = next(filter(None, (getattr(s, "chat_template", None) for s in sources)), "")
        parsers = options.get("reasoning_parser"), options.get("tool_parser")
        for warning in unknown_forms(_serving_gate.markers, str(template), *parsers):
            logger.warning_once("%s: %s", NAME, warning)


def _deliver(params: Any, body: dict[str, Any] | None) -> Any:
    with refusing():
        params.extra_args = with_top_level(params.extra_args, body)
        # A render server has no engine, and so no gate.
        check = _serving_gate.policy if _serving_gate else requested_policy
        check(params.extra_args)
    return params


def _to_sampling_params(original: Any, request: Any, *args: Any, **options: Any) -> Any:
    params = _deliver(original(request, *args, **options), request.model_extra)
    if getattr(request, "_grammar_from_parser", False):
        params.extra_args = {**(params.extra_args or {}), PARSERS_GRAMMAR: True}
    return params


def _to_beam_params(original: Any, request: Any, *args: Any, **options: Any) -> Any:
    if _serving_gate:
        with refusing():
            _serving_gate.refuse_beam_search(
                with_top_level(request.vllm_xargs, request.model_extra)
            )
    return original(request, *args, **options)


def _offline_beam_search(original: Any, llm: Any, *args: Any, **options: Any) -> Any:
    llm.llm_engine.input_processor.hangul_bias_gate.refuse_beam_search(None)
    return original(llm, *args, **options)


async def _take_chat_request(
    original: Any, serving: Any, request: Any, raw_request: Any = None, *args: Any, **options: Any
) -> Any:
    if raw_request is not None and raw_request.url.path.removesuffix("/render").endswith(_REBUILT):
        request.model_extra.update(own_fields(await raw_request.json()))
    return await original(serving, request, raw_request, *args, **options)


async def _serve_tokens(
    original: Any, serving: Any, request: Any, raw_request: Any = None, **options: Any
) -> Any:
    _deliver(request.sampling_params, await raw_request.json() if raw_request else None)
    return await original(serving, request, raw_request, **options)
