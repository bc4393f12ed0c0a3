"""Every example in a docstring runs, and each public name has one."""

import doctest
import importlib

import pytest

import vllm_hangul_bias
from support.shared_data import ROOT

WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in (ROOT / "vllm_hangul_bias").rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_run(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("name", vllm_hangul_bias.__all__)
def test_a_public_name_has_an_example(name):
    found = doctest.DocTestFinder().find(getattr(vllm_hangul_bias, name))
    assert any(test.examples for test in found)
