"""The entry point. It makes `hangul_bias` a name that `--logits-processors` takes."""

import logging
from functools import cache
from importlib import import_module
from typing import Any

from vllm_hangul_bias.vllm.names import (
    CLASS_PATH,
    INSTALL,
    LOGGER,
    NAME,
    check_vllm_version,
)
from vllm_hangul_bias.vllm.wrapping import Unfit, install, wrap

logger = logging.getLogger(LOGGER)


@cache
def register() -> None:
    """Called by vLLM in each of its processes, whether or not the flag names the plugin."""
    try:
        wrap("vllm.engine.arg_utils:EngineArgs", "create_model_config", _create_model_config)
    except Unfit as error:
        # With the flag, vLLM goes on to refuse the bare name itself.
        logger.warning("The name %s will not work on this vLLM: %s. Run: %s", NAME, error, INSTALL)


def _create_model_config(original: Any, args: Any, *rest: Any, **options: Any) -> Any:
    given = getattr(args, "logits_processors", None) or []
    is_named = any(map(_is_ours, given))
    if is_named:
        check_vllm_version()
        # Once, however many spellings name it: a second copy would double every weight.
        first = next(index for index, entry in enumerate(given) if _is_ours(entry))
        others = [entry for entry in given if not _is_ours(entry)]
        args.logits_processors = [*others[:first], CLASS_PATH, *others[first:]]
    problem = _hook("frontend") or (is_named and _hook("reading"))
    if problem and is_named:
        raise RuntimeError(f"{NAME} does not fit this vLLM: {problem}. Run: {INSTALL}")
    return original(args, *rest, **options)


def _is_ours(entry: object) -> bool:
    if isinstance(entry, type):
        entry = f"{entry.__module__}:{entry.__name__}"
    return entry in (NAME, CLASS_PATH, CLASS_PATH.replace(":", ".processor:"))


@cache
def _hook(module: str) -> str | None:
    """Install the hooks of a module here, all or none, and return what stood in the way."""
    try:
        check_vllm_version()
        install(import_module(f"{__package__}.{module}").hooks())
    except (Unfit, ImportError, RuntimeError) as error:
        return str(error)
    return None
