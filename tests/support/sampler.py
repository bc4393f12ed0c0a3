"""vLLM's real config, and a harness on its real sampler: V2's where this vLLM has one."""

import copy
from functools import cache

import pytest

pytest.importorskip("vllm")

from vllm import SamplingParams
from vllm.engine.arg_utils import EngineArgs

from support.releases import HAS_V2
from support.server import MODEL

if HAS_V2:
    from support.engine_v2 import Engine
else:
    from support.engine_v1 import Engine

__all__ = ["Engine", "config", "params"]


@cache
def _config(**options):
    options = {"logits_processors": ("hangul_bias",), **options}
    options["logits_processors"] = list(options["logits_processors"])
    return EngineArgs(
        MODEL, enforce_eager=True, dtype="float32", max_model_len=512, **options
    ).create_engine_config()


def config(settings=None, **options):
    """A config made from these engine arguments, as the command line would."""
    made = copy.copy(_config(**options))
    made.additional_config = {} if settings is None else {"hangul_bias": settings}
    return made


def params(policy=None, **options):
    extra_args = None if policy is None else {"hangul_bias": policy}
    return SamplingParams(temperature=0, extra_args=extra_args, **options)
