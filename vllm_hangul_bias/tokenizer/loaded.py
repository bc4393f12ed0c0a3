"""What every family's reader returns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

Encode = Callable[[Sequence[str]], Iterable[list[int]]]


@dataclass(frozen=True, eq=False)
class Tokenizer:
    """A vocabulary, and the way to spell text in it.

    encode: yields each text's ids, with no start or end token. Each call builds the engine, which
        masks never need and which can take a second, so pass all the texts at once.
    unknown_id: the token that stands for text that the vocabulary cannot spell, if any.
    """

    family: str
    vocabulary: Vocabulary
    encode: Encode
    unknown_id: int | None = None


@contextmanager
def engine_faults(source: object) -> Iterator[None]:
    """Raise ValueError for whatever an engine raises at a damaged `source`."""
    try:
        yield
    except BaseException as error:
        # A Rust panic is no Exception, and its class cannot be imported.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise ValueError(f"Cannot encode with {source}: {error}.") from error
        raise
