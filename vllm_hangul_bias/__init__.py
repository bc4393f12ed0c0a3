"""Keep a language model's answers in Korean. Importing this loads no torch, vLLM or transformers.

>>> import vllm_hangul_bias as hangul_bias
>>> [finding.text for finding in hangul_bias.check_text("내일 會議가 있다", "ko")]
['會議']
"""

from typing import TYPE_CHECKING

from vllm_hangul_bias.lazy import lazy_names

if TYPE_CHECKING:
    from vllm_hangul_bias.automaton.compiler import Rules
    from vllm_hangul_bias.automaton.matcher import Matcher
    from vllm_hangul_bias.policy.parser import parse_policy
    from vllm_hangul_bias.tools.check.text import check_text

__all__ = ["Matcher", "Rules", "check_text", "parse_policy"]

# Imported on first use: vLLM loads this package in each of its processes, with or without the flag.
_MODULES = {
    "Matcher": "automaton.matcher",
    "Rules": "automaton.compiler",
    "check_text": "tools.check.text",
    "parse_policy": "policy.parser",
}
__getattr__ = lazy_names(__name__, _MODULES)
