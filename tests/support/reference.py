"""The rules, stated plainly for one token at a time. It shares no table with the product.

A token is `bytes`, or a `str` for a control token's name. Only the Unicode category of a
character comes from the product; `test_characters.py` checks that against other sources.
"""

import codecs
import math
import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.policy.presets import PRESETS

BAN = -math.inf
CALL_OPENING = re.compile(r"\[(\{|[A-Za-z][\w.+#-]*\(?)", re.ASCII)
LANGUAGE = re.compile(r"[\w.+#-]*[\r\n]", re.ASCII)
SPELLED = {
    "thinking": ("</think>", "<tool_call>"),
    "tool": ("</tool_call>",),
    "function": ("</function>",),
    "prose": ("<tool_call>", "<function="),
    "json": ("<tool_call>",),
}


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
    chars = [chr(point) for point in points if not 0xD800 <= point < 0xE000]
    assigned = [char for char in chars if is_assigned(char)] or chars[:1]
    return list({(names_of(c), is_syllable(c)): c for c in assigned}.values()) or None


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


@dataclass(frozen=True)
class Place:
    """Where an answer stands. `seen` is the text since this region began."""

    region: str = "start"
    seen: str = ""
    ticks: int = 0
    grammar: bool = False
    may_think: bool = False

    def enter(self, region, ticks=0):
        return Place(region, "", ticks, self.grammar)

    def mode(self, char):
        if self.region == "thinking":
            return "thinking"
        if self.region not in ("start", "prose", "closing") or self.grammar:
            return "code"
        if self.region == "start":
            return "code" if CALL_OPENING.fullmatch(self.seen + char) else "answer"
        line = self.seen.replace("\r", "\n").rpartition("\n")[2].rpartition(")")[2]
        glossed = any(b == "(" and characters.category_of(a) == "hangul" for a, b in pairwise(line))
        return "gloss" if glossed else "answer"

    def after_marker(self, name):
        in_prose = self.region in ("start", "prose", "closing")
        if name == "<think>" and self.may_think and self.region == "start" and not self.seen:
            return self.enter("thinking")
        if name == "</think>" and (in_prose or self.region == "thinking"):
            return self.enter("start")
        if name == "<tool_call>" and self.region != "tool":
            return self.enter("tool")
        if name == "<function=":
            return self.enter("function")
        if name == "</function>" or (
            name == "</tool_call>" and self.region == "tool" and not self.grammar
        ):
            return replace(self.enter("prose"), seen="\n")
        return self

    def after(self, char):
        region, seen = self.region, self.seen + char
        for name in SPELLED.get(region, ()):
            if seen.endswith(name) and (region != "json" or seen == name):
                return self.after_marker(name)
        if region == "start":
            if char in " \t\r\n" and not self.seen:
                return self
            if self.grammar:
                return replace(self.enter("json"), seen=char)
            if seen == "{" or (CALL_OPENING.fullmatch(seen) and char in "{("):
                return replace(self.enter("json"), seen=seen)
            if seen != "[" and not CALL_OPENING.fullmatch(seen):
                return replace(self, region="prose", seen="\n" + self.seen).after(char)
        elif region == "closing":
            return self if char == "`" else self.enter("prose").after(char)
        elif region == "prose" and char == "`":
            before = self.seen.rstrip(" \t")
            return self.enter("fence" if before.endswith(("\n", "\r")) else "inline", ticks=1)
        elif region in ("fence", "inline"):
            return self.after_code(char)
        return replace(self, seen=seen)

    def after_code(self, char):
        if char == "`" and not self.seen:
            return replace(self, ticks=self.ticks + 1)
        if self.region == "inline" and self.ticks >= 3 and LANGUAGE.fullmatch(self.seen + char):
            return replace(self.enter("fence", ticks=3), seen="\n")
        is_fence = self.region == "fence" and self.ticks >= 3
        closer = "`" * min(self.ticks, 16 if is_fence else 3)
        *earlier, line = self.seen.replace("\r", "\n").split("\n")
        if char in "\r\n" and (not is_fence or line.endswith(closer)):
            return replace(self.enter("prose"), seen="\n")
        line += char
        if line.lstrip(" \t") == closer or (not earlier and line.endswith(closer)):
            return self.enter("closing")
        return replace(self, seen=self.seen + char)


def as_bytes(token):
    return token if isinstance(token, bytes) else token.encode()


def is_letter(char):
    return char.isascii() and char.isalpha()


def unfinished(history):
    """The bytes of the unfinished character that a list of tokens ends with."""
    data = b"".join(token if isinstance(token, bytes) else b"." for token in history)
    return next((data[-n:] for n in (1, 2, 3) if data and completions(data[-n:])), b"")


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
    """One request. `bias(output, token)` is what the next token's logit gets."""

    def __init__(self, policy, prompt, *, grammar=False, reasoning_parser=False):
        self.policy, self.prompt = policy, list(prompt)
        thinking = policy.thinking or ("utf8" if reasoning_parser else "same")
        self.thinking = policy.weights if thinking == "same" else PRESETS[thinking]
        data = b"".join(token if isinstance(token, bytes) else b"\xff" for token in prompt)
        self.quoted = set(filter(is_assigned, data.decode(errors="ignore")))
        tail = list(prompt)
        while tail and isinstance(tail[-1], bytes) and not tail[-1].strip(b" \t\r\n"):
            tail.pop()
        thinks = tail[-1:] == ["<think>"]
        has_thought = b"".join(map(as_bytes, tail)).endswith(b"</think>")
        region = "thinking" if thinks else "start"
        self.start = Place(region, grammar=grammar, may_think=not has_thought)
        if grammar and not reasoning_parser:
            self.start = Place("json", ".", grammar=True)

    def place(self, output):
        place, data = self.start, unfinished(self.prompt)
        for token in output:
            if isinstance(token, str):
                place, data = place.after_marker(token), b""
                continue
            for byte in token:
                data = data + bytes([byte]) if byte >> 6 == 2 else bytes([byte])
                if not completions(data):
                    place, data = place.after(data.decode(errors="replace")[0]), b""
        return place

    def biases(self, output, tokens, tokens_left=3):
        if self.policy.is_off:
            return np.zeros(len(tokens), dtype=np.float32)
        place, pending = self.place(output), unfinished(self.prompt + list(output))
        return np.array([self.bias(place, pending, t, tokens_left) for t in tokens], np.float32)

    def bias(self, place, pending, token, tokens_left):
        if isinstance(token, str):
            return -3e4 if pending else 0
        parts = split(pending + token)
        if parts is None:
            return -3e4
        text, rest = parts
        if rest and len(completions(rest)[0].encode()) - len(rest) > tokens_left:
            return -2e4
        boosts, penalties, of_characters = [0], [0], [0]
        for char in text:
            mode = place.mode(char)
            weights = [self.weight(char, mode), *self.token_weights(token, mode)]
            boosts += weights
            penalties += weights[1:]
            of_characters += weights[:1] * (char not in self.exempt(mode))
            place = place.after(char)
        if rest:
            mode = place.mode("가")
            boosts += [self.unfinished_boost(rest, mode), *self.token_weights(token, mode)]
            penalties += self.token_weights(token, mode)
            if not any(char.encode().startswith(rest) for char in self.exempt(mode)):
                of_characters.append(max(self.weight(char, mode) for char in completions(rest)))
        if pending and min(of_characters) == BAN:
            return -1.5e4
        penalties += of_characters
        if min(penalties) == BAN:
            return -1e4
        return np.float32(0 if pending else max(boosts)) + np.float32(min(penalties))

    def entries(self, mode):
        return self.thinking if mode == "thinking" else self.policy.weights

    def exempt(self, mode):
        quotes = self.policy.quote == "always" or (self.policy.quote == "code" and mode == "code")
        return set(self.policy.allow) | (self.quoted if quotes else set())

    def weight(self, char, mode):
        entries = self.entries(mode)
        named = ([entries[n] for n in names if n in entries] for names in names_of(char))
        weight = min(next(filter(None, named), [0]))
        if mode == "code":
            return 0 if char.isascii() else min(weight, 0)
        if mode == "gloss" and self.policy.gloss and "hanja" in names_of(char)[0]:
            return max(weight, 0)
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
        if mode != "code":
            return list(named.values())
        named.pop("english_containing", None)
        return [] if token.isascii() else [min(weight, 0) for weight in named.values()]
