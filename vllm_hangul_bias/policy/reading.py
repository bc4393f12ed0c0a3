"""Read from a prompt all that a policy needs of it, once for each request."""

from functools import lru_cache

import numpy as np

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.categories.names import KANA
from vllm_hangul_bias.categories.points import distinct
from vllm_hangul_bias.policy import letters, wording
from vllm_hangul_bias.policy.auto import resolve_auto
from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.policy.language_names import LANGUAGE_OF_SCRIPT, LATIN, Use, find_mentions
from vllm_hangul_bias.policy.latin_names import find_latin_names
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias.policy.presets import LATIN_PRESETS, PRESETS

# The categories of policies that a kind of character may fall under, beside that of its own name.
_CATEGORIES = {
    "han": ("hanja", "kanji"),
    "cjk_punctuation": ("punctuation", "han"),
    "full_stop": ("cjk_punctuation", "punctuation", "han"),
    "wide_sign": ("punctuation",),
    "cell_edge": ("punctuation", "space", "symbol"),
}
_UNIONS = {"kana": KANA, "other_scripts": characters.SCRIPTS}
# A reply such as `佐藤健一` to the assistant's question is a name, though it stands alone.
_LONGEST_BARE_NAME = 8
# Python sorts this many characters faster than NumPy can be called.
_FEW = 64


def read_prompt(
    policy: Policy, conversation: Conversation, whole_text: str | None = None
) -> Reading:
    """Return the policy that runs for `conversation`, and what the answer may copy from it.

    `whole_text` is the rendered prompt, where there is one. All of it is source, and under
    `quote=always` all of it is exempt. The time taken is linear in the length of the text.

    >>> reading = read_prompt(Policy("auto"), (Turn("user", "佐藤 부장의 AWS 요금을 알려줘"),))
    >>> print(reading.policy, reading.names, reading.latin_names)
    ko, drift=-6 佐藤 ('AWS',)
    """
    if policy.is_off:
        return Reading(policy)
    turns = tuple(Turn(role, letters.unescape(text), media) for role, text, media in conversation)
    if policy.is_auto:
        policy = resolve_auto(policy, turns)
    reading = Reading(policy, latin_names=find_latin_names(turns) if policy.drift else ())
    if policy.quote == "never":
        return reading
    is_penalised, is_foreign = _penalised_kinds(policy.preset, policy.entries, policy.thinking)
    written = "".join(turn.text for turn in conversation) if whole_text is None else whole_text
    # An escape counts as its own ASCII too.
    spelled = letters.unescape(written)
    points = characters.code_points(written if spelled == written else written + spelled)
    source = _distinct(points[is_penalised.take(letters.kinds_of(points))])
    if not source or policy.quote == "code":
        return reading._replace(source=source)
    if policy.quote == "always":
        return reading._replace(names=source, source=source)
    names = _names(turns, is_foreign)
    # Where tools are defined, JSON may be a call with no marker, which must be free to quote.
    has_tools = '"parameters"' in written
    is_withdrawn = names != source and not has_tools and _wants_translation(policy, turns)
    return reading._replace(names=names, source=source, source_in_json=not is_withdrawn)


def prepare_reading() -> None:
    """Load CLDR and Unicode's tables now, so that the first request does not wait for them."""
    read_prompt(Policy("auto"), (Turn("user", "漢字를 한국어로"),))


@lru_cache(maxsize=256)
def _penalised_kinds(
    preset: str | None, entries: tuple[tuple[str, float], ...], thinking: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks of kinds: those that may weigh less than 0, and the foreign letters."""
    in_answer = _negative_kinds(Policy(preset, entries).weights)
    in_thought = _negative_kinds(PRESETS.get(thinking or "", {}))
    return in_answer | in_thought, in_answer & letters.IS_LETTER & ~letters.kind_mask(("latin",))


def _negative_kinds(weights: dict[str, float]) -> np.ndarray:
    def is_negative(kind: str) -> bool:
        groups = [name for name, members in _UNIONS.items() if kind in members]
        # The kind's own name is the narrowest, and `kana` comes before `other_scripts`.
        weight = next((weights[name] for name in (kind, *groups) if name in weights), 0)
        return weight < 0 or any(weights.get(name, 0) < 0 for name in _CATEGORIES.get(kind, ()))

    return np.array([is_negative(kind) for kind in letters.KINDS])


def _names(turns: Conversation, is_foreign: np.ndarray) -> str:
    points = characters.code_points("".join(f"{turn.text}\n" for turn in turns))
    kinds = letters.kinds_of(points)
    is_other_letter = (letters.IS_LETTER & ~is_foreign).take(kinds)
    start, follows_answer = 0, False
    for turn in turns:
        span = slice(start, start + len(turn.text))
        may_stand_alone = turn.role != "user" or (
            follows_answer and len(turn.text) <= _LONGEST_BARE_NAME
        )
        # A message with only foreign letters, such as `你好`, is what the user says. And a slip in
        # an earlier answer must not be free in the next.
        if turn.role == "assistant" or not (may_stand_alone or is_other_letter[span].any()):
            kinds[span] = letters.KIND["cell_edge"]
        start, follows_answer = span.stop + 1, turn.role == "assistant"
    return _distinct(points[letters.find_runs(kinds, is_foreign).names])


def _wants_translation(policy: Policy, turns: Conversation) -> bool:
    """Whether the last user turn asks for the policy's language, and for no original text."""
    text = next((turn.text for turn in reversed(turns) if turn.role == "user"), "")
    instruction = letters.ends_of(text)
    allowed = [name for name, weight in policy.weights.items() if weight >= 0]
    own = {LANGUAGE_OF_SCRIPT.get(name, name) for name in allowed}.union(policy.presets)
    if LATIN_PRESETS.isdisjoint(policy.presets):
        own.discard(LATIN)
    is_asked = any(use is Use.ASKS and name in own for name, use in find_mentions(instruction))
    return is_asked and not wording.WANTS_ORIGINAL.search(instruction.lower())


def _distinct(points: np.ndarray) -> str:
    if len(points) <= _FEW:
        return "".join(map(chr, sorted(set(points.tolist()))))
    return characters.text_of(distinct(points))
