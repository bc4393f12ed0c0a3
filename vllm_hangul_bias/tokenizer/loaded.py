"""What every family's reader returns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

Encode = Callable[[Sequence[str]], Iterable[list[int]]]


@dataclass(frozen=True, eq=False)
class Tokenizer:
    """A vocabulary, and the way to spell text in it.

    encode: yields each text's ids, with no start or end token. For a rank file or Tekken, each call
        builds tiktoken's encoder anew, so pass all the texts at once.
    unknown_id: the token that stands for text that the vocabulary cannot spell, if any.
    """

    family: str
    vocabulary: Vocabulary
    encode: Encode
    unknown_id: int | None = None


@contextmanager
def engine_faults(lead: str) -> Iterator[None]:
    """Turn any failure of a tokenizer library into a ValueError whose text starts with `lead`."""
    try:
        yield
    except BaseException as error:
        # A Rust panic does not derive from Exception, and its class cannot be imported.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise ValueError(f"{lead}: {error}.") from error
        raise
