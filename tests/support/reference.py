"""The rules, stated plainly for one token at a time. It shares no table with the product.

A token is `bytes`, or a `str` for a control token's name. Only the Unicode category of a
character comes from the product; `test_characters.py` checks that against other sources.
"""

import codecs
import math
import re
from functools import cache

import numpy as np

from support.reference_escapes import PLAIN, Cursor, escaped, points_from
from support.reference_regions import Place, is_letter
from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.policy.presets import PRESETS

BAN = -math.inf
PAST_THE_END = "unknown"  # stands for an id that the tokenizer does not have
CODE_MODES = ("code", "json", "json_gloss")


def encodes(char, *codec_names):
    return any(char.encode(codec, "ignore") for codec in codec_names)


@cache
def names_of(char):
    """The names that cover a character, from the narrowest."""
    name = characters.category_of(char)
    if name == "cjk_punctuation":
        return ((name,), ("punctuation",))
    if name not in characters.SCRIPTS:
        return ((name,),)
    national = ()
    if name == "han":
        national += ("hanja",) * encodes(char, "euc_kr")
        national += ("kanji",) * encodes(char, "cp932", "shift_jis_2004")
    return (national, (name,), ("kana",) * (name in ("hiragana", "katakana")), ("other_scripts",))


def is_assigned(char):
    return characters.BASE_CATEGORIES[characters.base_categories()[ord(char)]] != "unassigned"


@cache
def completions(prefix):
    """One character for each set of names that these bytes can become. None if they are invalid."""
    size = 2 if prefix[0] < 0xE0 else 3 if prefix[0] < 0xF0 else 4
    if not 0xC0 <= prefix[0] < 0xF8 or len(prefix) >= size or any(b >> 6 != 2 for b in prefix[1:]):
        return None
    bits = prefix[0] & (0x7F >> size)
    for byte in prefix[1:]:
        bits = bits << 6 | byte & 63
    shift = 6 * (size - len(prefix))
    least = {2: 0x80, 3: 0x800, 4: 0x10000}[size]
    points = range(max(bits << shift, least), min(bits + 1 << shift, 0x110000))
    return samples([chr(point) for point in points if not 0xD800 <= point < 0xE000]) or None


@cache
def escape_completions(escape):
    """As `completions`, for an unfinished escape."""
    basic, others = points_from(escape)
    return [PLAIN] if basic.start < 128 else samples([*map(chr, basic), *map(chr, others)])


def samples(chars):
    assigned = [char for char in chars if is_assigned(char)] or chars[:1]
    return list({(names_of(c), is_syllable(c)): c for c in assigned}.values())


def is_syllable(char):
    return "가" <= char <= "힣"


def split(data):
    """Return the whole characters of valid bytes and the unfinished rest, or None."""
    try:
        text, used = codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        return None
    rest = data[used:]
    return None if rest and not completions(rest) else (text, rest)


def unfinished(history):
    """The bytes of the unfinished character that a list of tokens ends with."""
    data = b"".join(token if isinstance(token, bytes) else b"." for token in history)
    return next((data[-n:] for n in (1, 2, 3) if data and completions(data[-n:])), b"")


def items_of(tokens, data=b"", with_starts=False):
    """The whole characters and names of control tokens, after the unfinished bytes `data`."""
    for token in tokens:
        if isinstance(token, str):
            yield token
            data = b""
            continue
        for byte in token:
            data = data + bytes([byte]) if byte >> 6 == 2 else bytes([byte])
            if completions(data):
                yield from [""] * with_starts
            else:
                yield data.decode(errors="replace")[0]
                data = b""


@cache
def token_categories(token):
    """The whole-token categories of valid text, or of a fragment."""
    head = len(token) - len(token.lstrip(bytes(range(0x80, 0xC0))))
    whole, parts = token.decode(errors="ignore"), split(token[head:])
    body = token.decode(errors="replace").removeprefix(" ")
    signs = ("punctuation", "cjk_punctuation", "symbol", "emoji")
    is_jamo = (
        ("ᄀ", "ᇿ"),
        ("ㄱ", "ㆎ"),
        ("\ua960", "\ua97c"),
        ("\ud7b0", "\ud7fb"),
        ("\uffa0", "ￜ"),
    )
    found = {
        "complete_hangul": any(map(is_syllable, whole)),
        "partial_hangul": bool(parts)
        and head <= 3
        and (head in (1, 2) or (bool(parts[1]) and any(map(is_syllable, completions(parts[1]))))),
        "pure_english": bool(body) and all(map(is_letter, body)),
        "english_containing": any(map(is_letter, whole)),
        "special_char": bool(body) and all(characters.category_of(c) in signs for c in body),
    }
    found["hangul_possible"] = (
        found["complete_hangul"]
        or found["partial_hangul"]
        or any(low <= c <= high for c in whole for low, high in is_jamo)
    )
    return [name for name, holds in found.items() if holds] or ["uncategorized"]


class Reference:
    """One request. `biases(output, tokens)` is what each next token's logit gets.

    `reading` gives the policy and the prompt's names. The source is found here too.
    `vocabulary` holds the tokens, of which `drift` needs to know.
    """

    def __init__(self, reading, prompt, vocabulary, *, grammar=False, reasoning_parser=False):
        self.reading, self.policy, self.prompt = reading, reading.policy, list(prompt)
        self.vocabulary = vocabulary
        self.weight, self.penalty = cache(self.weight), cache(self.penalty)
        self.token_weights = cache(self.token_weights)
        policy = reading.policy
        thinking = policy.thinking or ("utf8" if reasoning_parser else "same")
        self.weights = policy.weights
        self.thinking = self.weights if thinking == "same" else PRESETS[thinking]
        data = b"".join(token if isinstance(token, bytes) else b"\xff" for token in prompt)
        source = set(reading.source) | {
            char
            for char in filter(is_assigned, data.decode(errors="ignore"))
            if min(self.weight(char, "answer"), self.weight(char, "thinking")) < 0
        }
        self.anywhere = {
            *policy.allow,
            *reading.names,
            *(source if policy.quote == "always" else ()),
        }
        self.in_code = self.anywhere | (set() if policy.quote == "never" else source)
        self.start = Place.after_prompt(
            items_of(prompt[-32:]), grammar=grammar, waits_for_thinking=reasoning_parser
        )

    def biases(self, output, tokens, tokens_left=3):
        if self.policy.is_off:
            return np.zeros(len(tokens), dtype=np.float32)
        items = items_of(output, unfinished(self.prompt), with_starts=True)
        cursor, pending = (
            Cursor(self.start).after_all(items),
            unfinished(self.prompt + list(output)),
        )
        return np.array([self.bias(cursor, pending, t, tokens_left) for t in tokens], np.float32)

    def bias(self, cursor, pending, token, tokens_left):
        if isinstance(token, str):
            is_padding = token == PAST_THE_END and BAN in self.weights.values()
            return -3e4 if pending or cursor.is_bound else -1e4 * is_padding
        parts = split(pending + token)
        if parts is None:
            return -3e4
        text, rest = parts
        # Each is a mode, the drift there, the characters that may be meant, and their exemption.
        steps = []
        for char in text:
            before, (cursor, whole) = cursor, cursor.read(char)
            if whole and before.is_bound:
                return -3e4
            if whole:
                mode = before.mode(whole)
                steps.append(
                    (mode, self.drift(before, mode, token), [whole], whole in self.exempt(mode))
                )
        if rest and cursor.is_bound:
            return -3e4
        if rest and len(completions(rest)[0].encode()) - len(rest) > tokens_left:
            return -2e4
        boosts = [self.weight(chars[0], mode) for mode, _, chars, _ in steps]
        mode = cursor.mode("·")
        if rest:
            is_exempt = any(char.encode().startswith(rest) for char in self.exempt(mode))
            steps.append((mode, self.drift(cursor, mode, token), completions(rest), is_exempt))
            boosts.append(self.unfinished_boost(rest, mode))
        elif len(cursor.escape) > 1:
            start = cursor.escape.lower()
            is_exempt = any(escaped(char).startswith(start) for char in self.exempt(mode))
            steps.append((mode, 0, escape_completions(start), is_exempt))

        of_characters = [
            max(self.penalty(char, mode, drift) for char in chars)
            for mode, drift, chars, is_exempt in steps
            if not is_exempt
        ]
        of_token = [weight for mode, *_ in steps for weight in self.token_weights(token, mode)]
        if pending and BAN in of_characters:
            return -1.5e4
        penalty = min(0, 0, *of_characters, *of_token)
        if penalty == BAN:
            return -1e4
        return np.float32(0 if pending else max(0, 0, *boosts, *of_token)) + np.float32(penalty)

    def drift(self, cursor, mode, token):
        is_first = mode == "answer" and not cursor.has_letter
        return self.policy.drift if is_first and not self.starts_name(token) else 0

    def starts_name(self, token):
        """Its first word is a name's, or begins one that the vocabulary must spell in parts."""
        found = re.match(rb"[^A-Za-z\x80-\xff]*([A-Za-z]+)(.*)", token, re.DOTALL)
        words = [re.match("[A-Za-z]*", name)[0].encode() for name in self.reading.latin_names]
        return bool(found) and any(
            found[1] == word
            or (word.startswith(found[1]) and not found[2] and word not in self.vocabulary)
            for word in words
        )

    def entries(self, mode):
        return self.thinking if mode == "thinking" else self.weights

    def exempt(self, mode):
        quotes = mode == "code" or (mode in CODE_MODES and self.reading.source_in_json)
        return self.in_code if quotes else self.anywhere

    def penalty(self, char, mode, drift):
        is_latin = characters.category_of(char) == "latin"
        return np.float32(min(self.weight(char, mode), 0)) + np.float32(drift if is_latin else 0)

    def weight(self, char, mode):
        entries = self.entries(mode)
        named = ([entries[n] for n in names if n in entries] for names in names_of(char))
        weight = min(next(filter(None, named), [0]))
        if mode.endswith("gloss") and self.policy.gloss and "hanja" in names_of(char)[0]:
            weight = max(weight, 0)
        if mode in CODE_MODES:
            return 0 if char.isascii() else min(weight, 0)
        return weight

    def unfinished_boost(self, prefix, mode):
        chars = completions(prefix)
        if any(map(is_syllable, chars)):
            return self.weight("가", mode)
        shared = set.intersection(*({n for names in names_of(c) for n in names} for c in chars))
        return min(self.weight(c, mode) for c in chars) if shared & set(self.entries(mode)) else 0

    def token_weights(self, token, mode):
        entries = self.entries(mode)
        named = {name: entries[name] for name in token_categories(token) if name in entries}
        if mode not in CODE_MODES:
            return list(named.values())
        named.pop("english_containing", None)
        return [] if token.isascii() else [min(weight, 0) for weight in named.values()]
