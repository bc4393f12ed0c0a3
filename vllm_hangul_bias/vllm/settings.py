"""Read the plugin's settings from vLLM's config, and refuse set-ups that would ignore a policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vllm import envs
from vllm.tokenizers import cached_tokenizer_from_config

from vllm_hangul_bias.automaton.format_setting import parse_markers
from vllm_hangul_bias.automaton.formats import Format, hides_thoughts
from vllm_hangul_bias.automaton.markers import Markers, vocabulary_markers
from vllm_hangul_bias.categories.mask_file import load_masks
from vllm_hangul_bias.categories.masks import Masks, build_masks
from vllm_hangul_bias.policy.parser import parse_policy, suggest
from vllm_hangul_bias.policy.policy import OFF, Policy, check_id_lists
from vllm_hangul_bias.tokenizer import vocabulary_of
from vllm_hangul_bias.vllm.names import NAME

_KEYS = ("default", "masks", "markers")
# These accept a draft token without regard to a finite ban.
_LEAKY_REJECTION = ("synthetic", "fly")


@dataclass(frozen=True)
class Settings:
    default: Policy
    masks: Masks
    tokenizer: Any
    markers: Markers
    hides_thoughts: bool
    grammar_waits_for_thinking: bool


def given_settings(vllm_config: Any) -> object:
    """Return what `--additional-config` holds for the plugin, or None."""
    config = vllm_config.additional_config
    return config.get(NAME) if isinstance(config, Mapping) else None


def read_settings(vllm_config: Any) -> Settings:
    """Return the settings, with the masks built or loaded, or raise ValueError."""
    reasoning, structured = vllm_config.reasoning_config, vllm_config.structured_outputs_config
    thinking, parser = None, structured.reasoning_parser
    if reasoning is not None and reasoning.enabled:
        thinking = (reasoning.reasoning_start_token_ids, reasoning.natural_reasoning_end_token_ids)
    try:
        _refuse_unsupported(vllm_config)
        default, masks_path, formats = _parse(given_settings(vllm_config))
        tokenizer = cached_tokenizer_from_config(vllm_config.model_config)
        if tokenizer is None:
            raise ValueError("It needs the tokenizer. Remove --skip-tokenizer-init.")
        vocabulary = vocabulary_of(tokenizer)
        masks = load_masks(masks_path, vocabulary) if masks_path else build_masks(vocabulary)
        check_id_lists(default, masks.token_categories)
        markers = vocabulary_markers(vocabulary, thinking, formats, parser)
    except ValueError as error:
        raise ValueError(f"{NAME} cannot start. {error}") from None
    grammar_waits = bool(parser) and not structured.enable_in_reasoning
    return Settings(default, masks, tokenizer, markers, hides_thoughts(parser), grammar_waits)


def _parse(given: object) -> tuple[Policy, str | None, tuple[Format, ...]]:
    if given is None:
        return OFF, None, ()
    if not isinstance(given, Mapping):
        raise ValueError(f'Its settings are an object, as in {{"{NAME}": {{"default": "ko"}}}}.')
    for key in given:
        if key not in _KEYS:
            raise ValueError(f"Unknown setting {key!r}. {suggest(str(key), _KEYS)}")
    default, masks_path = given.get("default"), given.get("masks")
    if masks_path is not None and not (isinstance(masks_path, str) and masks_path):
        raise ValueError("The setting 'masks' is the path of a mask file.")
    formats = parse_markers(given.get("markers"))
    try:
        return OFF if default is None else parse_policy(default), masks_path, formats
    except ValueError as error:
        raise ValueError(f"The default policy is wrong: {error}") from None


def _refuse_unsupported(vllm_config: Any) -> None:
    if vllm_config.model_config.is_diffusion:
        raise ValueError("vLLM never calls a logits processor on a diffusion model.")
    speculation = vllm_config.speculative_config
    if speculation is not None and speculation.rejection_sample_method in _LEAKY_REJECTION:
        raise ValueError(
            f"rejection_sample_method={speculation.rejection_sample_method!r} can accept a "
            "banned draft token. Use 'standard' or 'block'."
        )
    if envs.VLLM_USE_RUST_FRONTEND:
        raise ValueError(
            "The Rust frontend neither checks a policy nor passes on a top-level one. "
            "Unset VLLM_USE_RUST_FRONTEND."
        )
