"""Make `hangul_bias` a name that `--logits-processors` takes. Safe to import on any vLLM."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from vllm_hangul_bias.vllm.hooks import When, install
from vllm_hangul_bias.vllm.names import CLASS_PATH, NAME


def take_flag(original: Any, args: Any, *rest: Any, **options: Any) -> Any:
    given = getattr(args, "logits_processors", None) or []
    if is_named(given):
        install(When.CONFIGURED)
        install(When.NAMED)
        from vllm_hangul_bias.vllm.processor import HangulBiasProcessor

        # Once, however many spellings name it: a second copy would double every weight. As a
        # class, so that each worker imports it with its config, even if its runner never would.
        first = next(index for index, entry in enumerate(given) if _is_ours(entry))
        others = [entry for entry in given if not _is_ours(entry)]
        args.logits_processors = [*others[:first], HangulBiasProcessor, *others[first:]]
    else:
        with suppress(RuntimeError):
            install(When.CONFIGURED)
    return original(args, *rest, **options)


def is_named(processors: Iterable[object] | None) -> bool:
    return any(map(_is_ours, processors or ()))


def _is_ours(entry: object) -> bool:
    if isinstance(entry, type):
        entry = f"{entry.__module__}:{entry.__name__}"
    return entry in (NAME, CLASS_PATH, CLASS_PATH.replace(":", ".processor:"))
