"""What the installed vLLM has."""

from importlib.metadata import PackageNotFoundError, version

import pytest

try:
    RELEASE = tuple(map(int, version("vllm").split(".")[:2]))
except PackageNotFoundError:
    RELEASE = ()

# The model runners on which it takes a custom logits processor.
HAS_V1, HAS_V2 = () < RELEASE < (0, 34), RELEASE >= (0, 31)


def since(minor, what):
    return pytest.mark.skipif((0, minor) > RELEASE, reason=f"vLLM has {what} from 0.{minor}")


needs_v2 = since(31, "processors on Model Runner V2, and so under speculation,")
needs_v1 = pytest.mark.skipif(not HAS_V1, reason="vLLM has the V1 model runner up to 0.33")
