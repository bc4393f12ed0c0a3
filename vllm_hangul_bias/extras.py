"""Say what to install when a library of one of the package's extras is missing."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

DISTRIBUTION = "vllm-hangul-bias"
# Matches the package's metadata, such as `torch<2.15,>=2.6; extra == 'transformers'`.
_IN_EXTRA = re.compile(r"(?P<requirement>(?P<name>[\w.-]+)[^;]*);.*extra == .(?P<extra>[\w-]+).")


class MissingExtraError(ModuleNotFoundError):
    """Its message is one line, which ends with the command that installs the extra."""


@contextmanager
def naming_missing_extras() -> Iterator[None]:
    """Raise MissingExtraError if the block imports a library that only an extra installs.

    The extras are those of pyproject.toml. A library is recognised by its name there, so it must
    be imported by that name, with `_` for `-`.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        from importlib.metadata import requires

        listed = list(filter(None, map(_IN_EXTRA.fullmatch, requires(DISTRIBUTION) or [])))
        module = (error.name or "").partition(".")[0]
        extra = next((m["extra"] for m in listed if m["name"].replace("-", "_") == module), None)
        if extra is None:
            raise
        # The command names the libraries, because the package's own name is not on PyPI, and
        # the wheel or clone that it came from may be gone.
        libraries = shlex.join(m["requirement"] for m in listed if m["extra"] == extra)
        raise MissingExtraError(
            f"This needs {module}, from the extra [{extra}] of {DISTRIBUTION}. "
            f"Run: pip install {libraries}",
            name=module,
        ) from None
