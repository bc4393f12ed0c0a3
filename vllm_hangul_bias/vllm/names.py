"""What the plugin is called, and which vLLM it needs. Safe to import on any version."""

import re

NAME = "hangul_bias"
CLASS_PATH = "vllm_hangul_bias.vllm:HangulBiasProcessor"
FLAG = f"--logits-processors {NAME}"
# A key of `extra_args`: the request's grammar is a tool parser's, and leaves the prose free.
PARSERS_GRAMMAR = f"grammar_is_the_parsers_for_{NAME}"
# vLLM shows only the loggers under its own.
LOGGER = f"vllm.{NAME}"
INSTALL = "pip install 'vllm>=0.22,<0.37'"
_OLDEST = (0, 22)


def vllm_release() -> tuple[int, ...] | None:
    """Return None for a build that does not know its release, such as a fork with no tags."""
    import vllm

    found = re.match(r"(?!0\.1\.dev)(\d+)\.(\d+)", vllm.__version__)
    return found and tuple(map(int, found.groups()))


def check_vllm_version() -> None:
    """Raise RuntimeError on a vLLM that would lose or skip the processor."""
    import vllm

    if (vllm_release() or _OLDEST) < _OLDEST:
        raise RuntimeError(
            f"{NAME} needs vLLM 0.22 or later, and this is {vllm.__version__}. Run: {INSTALL}"
        )


def cannot_start(reason: object) -> ValueError:
    return ValueError(f"{NAME} cannot start. {reason}")
