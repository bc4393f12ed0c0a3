"""Hooks in vLLM's frontend, so that every request's policy is delivered or refused.

Stock vLLM drops a top-level field, drops `vllm_xargs` under beam search, and validates a
streamed request only after it has answered 200.
"""

from typing import Any

from vllm.logger import init_logger

from vllm_hangul_bias.automaton.format_warnings import unknown_forms
from vllm_hangul_bias.vllm.calls import Call, current_call
from vllm_hangul_bias.vllm.gate import Gate, Refusal, refusing
from vllm_hangul_bias.vllm.names import LOGGER, NAME, PARSERS_GRAMMAR
from vllm_hangul_bias.vllm.requests import own_fields, requested_policy, with_top_level

logger = init_logger(LOGGER)

# The Anthropic and Cohere APIs build a chat request from only the fields that they know.
_REBUILT = ("/v1/messages", "/v2/chat")
# vLLM 0.27 renamed this.
_HAS_PARSERS_GRAMMAR = ("_grammar_from_parser", "_grammar_from_tool_parser")


def make_gate(original: Any, input_processor: Any, *args: Any, **options: Any) -> Any:
    result = original(input_processor, *args, **options)
    Gate.serving = input_processor.hangul_bias_gate = Gate(input_processor.vllm_config)
    return result


def build_validator(original: Any, input_processor: Any) -> Any:
    validate_others = make_gate(original, input_processor)
    gate = input_processor.hangul_bias_gate

    def validate(params: Any) -> None:
        gate.admit(params.extra_args)
        validate_others(params)

    return validate


def admit(
    original: Any, inputs: Any, request_id: str, prompt: Any, params: Any, *args: Any, **rest: Any
) -> Any:
    if hasattr(params, "extra_args"):
        inputs.hangul_bias_gate.admit(params.extra_args)
    return original(inputs, request_id, prompt, params, *args, **rest)


def learn_chat_set_up(original: Any, serving: Any, *args: Any, **options: Any) -> None:
    """Only the chat endpoint is told the tool parser and the template."""
    original(serving, *args, **options)
    gate = Gate.serving
    if gate and gate.markers:
        renderer = options.get("online_renderer") or options.get("openai_serving_render")
        if given := getattr(renderer, "chat_template", None):
            gate.use_chat_template(given)
        # Mistral's tokenizers have no template, and Cohere's have several.
        template = given or getattr(serving.renderer.tokenizer, "chat_template", None) or ""
        parsers = options.get("reasoning_parser"), options.get("tool_parser")
        for warning in unknown_forms(gate.markers, str(template), *parsers):
            logger.warning_once("%s: %s", NAME, warning)


def deliver_policy(original: Any, request: Any, *args: Any, **options: Any) -> Any:
    params = _deliver(original(request, *args, **options), request.model_extra)
    if any(getattr(request, name, False) for name in _HAS_PARSERS_GRAMMAR):
        params.extra_args = {**(params.extra_args or {}), PARSERS_GRAMMAR: True}
    elif params.extra_args:
        params.extra_args.pop(PARSERS_GRAMMAR, None)  # not the client's to say
    return params


def check_beam_search(original: Any, request: Any, *args: Any, **options: Any) -> Any:
    if Gate.serving:
        with refusing():
            Gate.serving.refuse_beam_search(with_top_level(request.vllm_xargs, request.model_extra))
    if call := current_call.get():
        call.is_beam_search = True
    return original(request, *args, **options)


def check_offline_beam_search(original: Any, llm: Any, *args: Any, **options: Any) -> Any:
    llm.llm_engine.input_processor.hangul_bias_gate.refuse_beam_search(None)
    token = current_call.set(Call(is_beam_search=True))
    try:
        return original(llm, *args, **options)
    finally:
        current_call.reset(token)


async def take_chat_request(
    original: Any, serving: Any, request: Any, *args: Any, **options: Any
) -> Any:
    raw = _http_request(*args, **options)
    if raw is None or not raw.url.path.removesuffix("/render").endswith(_REBUILT):
        return await original(serving, request, *args, **options)
    body = await raw.json()
    request.model_extra.update(own_fields(body))
    # Not every release hands these on either.
    if isinstance(xargs := body.get("vllm_xargs"), dict) and (own := own_fields(xargs)):
        request.vllm_xargs = own | (request.vllm_xargs or {})
    try:
        return await original(serving, request, *args, **options)
    except Refusal as refusal:
        if not raw.url.path.endswith("/v1/messages"):
            raise
        # Before vLLM 0.28, that endpoint answers any exception with a 500.
        return serving.create_error_response(str(refusal))


async def take_token_request(
    original: Any, serving: Any, request: Any, *args: Any, **options: Any
) -> Any:
    raw = _http_request(*args, **options)
    _deliver(request.sampling_params, await raw.json() if raw else None)
    return await original(serving, request, *args, **options)


async def take_scoring_request(
    original: Any, serving: Any, request: Any, *args: Any, **options: Any
) -> Any:
    """With processed logprobs, a default policy would shift the scores of labels such as `Yes`."""
    fields = request.model_extra or {}
    xargs = fields.get("vllm_xargs")
    with refusing():
        policy = requested_policy(with_top_level(xargs if isinstance(xargs, dict) else {}, fields))
        if policy and not policy.is_off:
            raise ValueError(f"{NAME}: scoring writes no answer, so it takes no policy.")
    token = current_call.set(Call(is_scoring=True))
    try:
        return await original(serving, request, *args, **options)
    finally:
        current_call.reset(token)


def _http_request(raw_request: Any = None, *_: Any, **__: Any) -> Any:
    """Some endpoints do not pass theirs on."""
    call = current_call.get()
    return call.http_request if raw_request is None and call else raw_request


def _deliver(params: Any, body: dict[str, Any] | None) -> Any:
    with refusing():
        params.extra_args = with_top_level(params.extra_args, body)
        check = Gate.serving.policy if Gate.serving else requested_policy
        check(params.extra_args)
    return params
