"""Encode text with a `tokenizer.json`.

Building a large BPE model takes a second and 300 MB, nearly all for merges that a short text
never meets. A merge applies only if its result is part of a word, so the rest can be left out.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from vllm_hangul_bias.tokenizer.hf_json import TokenizerJson
from vllm_hangul_bias.tokenizer.loaded import engine_faults

BATCH = 1024
# Beyond this many stretches of words, finding the merges costs more than building them all.
MAX_STRETCHES = 500_000
MAX_SHORT_TEXT = 50_000


class _Merge(list[str]):
    """A type that msgspec does not know, so that it hands each merge to a hook."""


def encode_with(backend: Any, texts: Sequence[str]) -> Iterator[list[int]]:
    for start in range(0, len(texts), BATCH):
        batch = texts[start : start + BATCH]
        for encoding in backend.encode_batch_fast(batch, add_special_tokens=False):
            yield encoding.ids


def encode_from_file(
    path: Path, parsed: TokenizerJson, added: list[str], texts: Sequence[str]
) -> Iterator[list[int]]:
    """`added` holds the tokens that only the files beside `path` list, in id order."""
    with engine_faults(path):
        backend = _pruned_for(texts, parsed, added)
        if backend is None:
            backend = _whole(parsed)
            backend.add_tokens(added)
        backend.no_padding()
        backend.no_truncation()
        if hasattr(backend.model, "dropout"):
            backend.model.dropout = None
        yield from encode_with(backend, texts)


def _whole(parsed: TokenizerJson) -> Any:
    import tokenizers

    if parsed.merges and (prefix := parsed.marks.continuing_subword_prefix):
        # The library cuts the prefix off unchecked, and a bad cut aborts the process.
        for merge in msgspec.json.decode(parsed.merges, type=list[str | tuple[str, str]]):
            right = merge.partition(" ")[2] if isinstance(merge, str) else merge[1]
            if not right.startswith(prefix):
                raise ValueError(f"the merge {merge!r} lacks the prefix {prefix!r}")
    return tokenizers.Tokenizer.from_buffer(parsed.content)


def _pruned_for(texts: Sequence[str], parsed: TokenizerJson, added: list[str]) -> Any:
    """Return a tokenizer that agrees with the file's on `texts`, or None if the whole is needed."""
    import tokenizers

    if sum(map(len, texts)) > MAX_SHORT_TEXT:
        return None
    ids, marks, parts = parsed.vocab, parsed.marks, parsed.parts
    marks_words = marks.continuing_subword_prefix or marks.end_of_word_suffix
    if not parsed.merges or not isinstance(ids, dict) or marks_words:
        return None
    added = added + [token.content for token in parts.added_tokens]
    splitting = {"normalizer": parts.normalizer, "pre_tokenizer": parts.pre_tokenizer}

    def build(vocab: dict[str, int], merges: Sequence[list[str]]) -> Any:
        model = parsed.settings | {"vocab": vocab, "merges": merges}
        return tokenizers.Tokenizer.from_buffer(msgspec.json.encode(splitting | {"model": model}))

    empty = build({}, [])
    normalize = empty.normalizer.normalize_str if empty.normalizer else str
    normalized = list(map(normalize, texts))
    # Added tokens cut a text before it is split into words, and the library renumbers them.
    if _holds_any("".join(texts), added) or _holds_any("".join(normalized), map(normalize, added)):
        return None
    words = set(normalized)
    if empty.pre_tokenizer:
        words = {word for text in words for word, _ in empty.pre_tokenizer.pre_tokenize_str(text)}
    if sum(len(word) ** 2 for word in words) > 2 * MAX_STRETCHES:
        return None
    stretches = {w[i:j] for w in words for i in range(len(w)) for j in range(i + 1, len(w) + 1)}
    stand_ins = {f"<0x{byte:02X}>" for byte in range(256)} | {marks.unk_token}

    vocab = {piece: ids[piece] for piece in stretches | stand_ins if piece in ids}
    if not marks.unk_token and not vocab.keys() >= set("".join(words)):
        return None  # The model drops that character, and its neighbours may then merge.
    merges = _merges_within(vocab, parsed.merges)
    if any(piece in stand_ins for merge in merges for piece in merge):
        return None  # Such a merge can apply, though its result is no stretch of a word.
    return build(vocab, [merge for merge in merges if "".join(merge) in vocab])


def _merges_within(vocab: dict[str, int], merges: msgspec.Raw) -> list[_Merge]:
    """Return the merges of two pieces of `vocab`. The others are dropped as they are read."""
    dropped = _Merge()

    def keep(_: type, merge: Any) -> _Merge:
        left, right = merge.split(" ") if type(merge) is str else merge
        return _Merge((left, right)) if left in vocab and right in vocab else dropped

    return list(filter(None, msgspec.json.decode(merges, type=list[_Merge], dec_hook=keep)))


def _holds_any(text: str, tokens: Iterable[str]) -> bool:
    characters = set(text)
    return any(characters.issuperset(token) and token in text for token in tokens)
