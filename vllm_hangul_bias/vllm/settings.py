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
from vllm_hangul_bias.policy.modes import Mode, parse_mode
from vllm_hangul_bias.policy.parser import parse_policy, suggest
from vllm_hangul_bias.policy.policy import OFF, check_id_lists
from vllm_hangul_bias.tokenizer import vocabulary_of
from vllm_hangul_bias.vllm.hooks import is_registered
from vllm_hangul_bias.vllm.names import NAME, cannot_start
from vllm_hangul_bias.vllm.overrides import MAX_TOKENS_A_STEP
from vllm_hangul_bias.vllm.rollout import Rollout

_KEYS = ("default", "mode", "lock", "masks", "markers")
# These accept a draft token without regard to a finite ban.
_LEAKY_REJECTION = ("synthetic", "fly")


@dataclass(frozen=True)
class Settings:
    rollout: Rollout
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
        # From vLLM 0.28, the plain name is for the longer phrase that a budget forces.
        end = getattr(reasoning, "natural_reasoning_end_token_ids", None)
        thinking = (reasoning.reasoning_start_token_ids, end or reasoning.reasoning_end_token_ids)
    try:
        _refuse_unsupported(vllm_config)
        rollout, masks_path, formats = _parse(given_settings(vllm_config))
        _refuse_unfit_rollout(vllm_config, rollout)
        tokenizer = cached_tokenizer_from_config(vllm_config.model_config)
        if tokenizer is None:
            raise ValueError("It needs the tokenizer. Remove --skip-tokenizer-init.")
        vocabulary = vocabulary_of(tokenizer)
        masks = load_masks(masks_path, vocabulary) if masks_path else build_masks(vocabulary)
        check_id_lists(rollout.default, masks.token_categories)
        markers = vocabulary_markers(vocabulary, thinking, formats, parser)
    except ValueError as error:
        raise cannot_start(error) from None
    grammar_waits = bool(parser) and not structured.enable_in_reasoning
    return Settings(rollout, masks, tokenizer, markers, hides_thoughts(parser), grammar_waits)


def _parse(given: object) -> tuple[Rollout, str | None, tuple[Format, ...]]:
    if given is None:
        return Rollout(), None, ()
    if not isinstance(given, Mapping):
        raise ValueError(f'Its settings are an object, as in {{"{NAME}": {{"default": "ko"}}}}.')
    for key in given:
        if key not in _KEYS:
            raise ValueError(f"Unknown setting {key!r}. {suggest(str(key), _KEYS)}")
    masks_path = given.get("masks")
    if masks_path is not None and not (isinstance(masks_path, str) and masks_path):
        raise ValueError("The setting 'masks' is the path of a mask file.")
    return _parse_rollout(given), masks_path, parse_markers(given.get("markers"))


def _parse_rollout(given: Mapping[Any, object]) -> Rollout:
    default, is_locked = given.get("default"), given.get("lock", False)
    mode = parse_mode(given.get("mode", Mode.ENFORCE))
    if not isinstance(is_locked, bool):
        raise ValueError(f"The setting 'lock' is true or false, not {is_locked!r}.")
    if is_locked and default is None:
        raise ValueError("The setting 'lock' needs a 'default' to hold requests to.")
    try:
        return Rollout(OFF if default is None else parse_policy(default), mode, is_locked)
    except ValueError as error:
        raise ValueError(f"The default policy is wrong: {error}") from None


def _refuse_unsupported(vllm_config: Any) -> None:
    if getattr(vllm_config.model_config, "is_diffusion", False):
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


def _refuse_unfit_rollout(vllm_config: Any, rollout: Rollout) -> None:
    if (rollout.mode.counts or rollout.is_locked) and not is_registered():
        raise ValueError(
            f"The settings 'mode' and 'lock' need the entry point. Add {NAME} to VLLM_PLUGINS."
        )
    if not rollout.mode.counts:
        return
    parallel = vllm_config.parallel_config
    # Its actors copy the worker's methods before they learn of the flag, and so miss a hook.
    is_older_ray = not getattr(envs, "VLLM_USE_RAY_V2_EXECUTOR_BACKEND", True)
    if is_older_ray and parallel.distributed_executor_backend == "ray":
        raise ValueError(
            f"The mode '{rollout.mode}' cannot count on the older Ray executor. "
            "Set VLLM_USE_RAY_V2_EXECUTOR_BACKEND=1."
        )
    if getattr(parallel, "enable_batch_sharded_sampling", False):
        raise ValueError(
            f"The mode '{rollout.mode}' would count only one rank's share of the requests. "
            "Remove --enable-batch-sharded-sampling."
        )
    speculation = vllm_config.speculative_config
    if speculation is not None and speculation.num_speculative_tokens >= MAX_TOKENS_A_STEP:
        raise ValueError(
            f"The mode '{rollout.mode}' takes at most {MAX_TOKENS_A_STEP - 1} speculative tokens."
        )
