"""Test-only: drop the work of Triton's interpreter that changes no result. It is about half."""

import dataclasses

from triton.runtime import interpreter

_patch_language, _launch = interpreter._patch_lang, interpreter.GridExecutor.__call__
_patched = {}


def _patch_once(function):
    """Triton would patch its language again at each call of a helper inside a kernel."""
    if function.__module__ not in _patched:
        _patched[function.__module__] = _patch_language(function)
    return _patched[function.__module__]


def _launch_afresh(*args, **options):
    _patched.clear()  # the last launch took its patches back
    return _launch(*args, **options)


interpreter._patch_lang, interpreter.GridExecutor.__call__ = _patch_once, _launch_afresh

# It redoes each integer operation in 64 bits, for an assertion that only `debug` would make.
_builder = interpreter.interpreter_builder
_builder.options = dataclasses.replace(_builder.options, sanitize_overflow=_builder.options.debug)
