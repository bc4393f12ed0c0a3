"""Read a prompt of token ids: what it means for the policy, and where the answer begins."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from vllm_hangul_bias.policy.conversation import Turn
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias.policy.reading import read_prompt
from vllm_hangul_bias.policy.turn_marks import learn_turn_marks
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

# No character holds this byte, so it cuts one short as a control token does.
_NO_TEXT = b"\xff"


class ReadIds(NamedTuple):
    reading: Reading
    answer_start: int  # the ids from here on are a prefill: the assistant's unfinished turn


class PromptReader:
    """One model's. With no `tokenizer` to show its chat template, a prompt is one user turn."""

    def __init__(
        self, vocabulary: Vocabulary, tokenizer: Any = None, chat_template: str | None = None
    ) -> None:
        self._vocabulary = vocabulary
        self._spellings = [*vocabulary.tokens, _NO_TEXT]
        self._marks = learn_turn_marks(tokenizer, vocabulary, chat_template)

    def read(self, policy: Policy, ids: Sequence[int], *, has_media: bool = False) -> ReadIds:
        """The time is linear in the prompt's length. `has_media`: an image or audio came too."""
        pieces = self._pieces(ids)
        # Invalid bytes are kept, one surrogate each, so that an offset leads back to a token.
        text = b"".join(pieces).decode(errors="surrogateescape")
        conversation, prefill_start = self._marks.split(text)
        start, unplaced = len(ids), len(text[prefill_start:].encode(errors="surrogateescape"))
        while unplaced > 0:
            start -= 1
            unplaced -= len(pieces[start])
        if has_media:
            conversation += (Turn("user", "", has_media=True),)
        text = text[:prefill_start]
        if policy.quote == "always":
            # The letters of a control token's name are not text that could be quoted.
            controls = self._vocabulary.control_ids
            pieces = self._pieces([-1 if token in controls else token for token in ids[:start]])
            text = b"".join(pieces).decode(errors="ignore")
        return ReadIds(read_prompt(policy, conversation, text), start)

    def read_text(self, policy: Policy, text: str) -> Reading:
        """Read a prompt that is one message of the user's."""
        return read_prompt(policy, (Turn("user", text),))

    def _pieces(self, ids: Sequence[int]) -> list[bytes]:
        spellings, known = self._spellings, len(self._vocabulary)
        return [spellings[token] if 0 <= token < known else _NO_TEXT for token in ids]
