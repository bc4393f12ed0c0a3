"""Small random vocabularies, policies and texts, made to hit every rule."""

import json
import random
from functools import cache

from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

MARKERS = [
    *("<think>", "</think>", "<tool_call>", "</tool_call>"),
    *("<|start|>", "<|channel|>", "<|message|>", "<|end|>"),
    *("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>"),
]
END = "<|end_of_text|>"
WORDS = [
    *(
        "계약",
        "삼겹살",
        "ㅋㅋ",
        "꿻",
        "契約",
        "國",
        "国",
        "资料",
        "ひら",
        "カー",
        "прав",
        "฿",
        "é",
        "Ω",
    ),
    *(
        "😀",
        "𠮷",
        "①",
        "。",
        "？",
        "\ufffd",
        "\u0301",
        "\U000f0001",
        "print",
        "x",
        "7",
        ".",
        "\x1b",
    ),
    *(" ", " ", "\n", "\n", "\r\n", "\n  ", "(", ")", "약(", "{", "[", "<", ">"),
    *(
        "`",
        "`",
        "``",
        "```",
        "\n```",
        "\n```\n",
        "\n````",
        "</think>",
        "<tool_call>",
        "</tool_call>",
        "<function=",
        "</function>",
        "```x\n",
    ),
    *("\n```json\n", "\n~~~", "\n~~~JSON \n", "``` x ", "}```\n", "~", "\n\n", "\n> "),
    *("$", "$$", "$5", "$x", "\\(", "\\)", "\\[", "\\]", "\\", "\\n", "^", "="),
    *('{"', '"}', '"', "'", "]", "[f(", "약 (", "**", "契約國國"),
    *("analysis", " to=", "thought\n", "<channel|>"),
    *("\\u", "\\u5951", "\\uc57d", "\\u56FD", "\\u001b", "\\u30", "\\\\u5951", "\\ud83d\\ude00"),
    *("\\ud842\\udfb7", "\\ud83d", "\\udc00", "u5", "951", "d", "cab", "AWS", "Print"),
]
JUNK = [b"\xc0\x80", b"\xed\xa0\x80", b"\xe0\x80", b"\xf4\x90", b"a\x80", b"\xeaa", b"\x80" * 4]
NAMES = [
    *("hangul", "latin", "han", "hanja", "kanji", "kana", "katakana", "cyrillic", "other_scripts"),
    *("digit", "space", "punctuation", "cjk_punctuation", "emoji", "symbol", "unprintable"),
    *("complete_hangul", "partial_hangul", "hangul_possible", "pure_english"),
    *("english_containing", "special_char", "uncategorized"),
]


def random_text(rng, words):
    return "".join(rng.choices(WORDS, k=words)).encode()


class Toy:
    """`tokens` holds bytes, or a name for a control token."""

    def __init__(self, seed, size):
        rng = random.Random(seed)
        tokens = dict.fromkeys([*(bytes([b]) for b in range(256)), *JUNK, *MARKERS, END])
        while len(tokens) < size:
            text = random_text(rng, rng.randint(1, 4))
            start = rng.choice([0, 0, rng.randrange(len(text))])
            tokens[text[start : rng.choice([len(text), rng.randint(start + 1, len(text))])]] = None
        self.tokens = rng.sample(list(tokens), size)
        self.ids = {token: index for index, token in enumerate(self.tokens)}
        self.vocabulary = Vocabulary(
            [token.encode() if isinstance(token, str) else token for token in self.tokens],
            frozenset(self.ids[name] for name in (*MARKERS, END)),
        )
        self.masks = build_masks(self.vocabulary)

    def spelled(self, ids):
        return [self.tokens[i] if 0 <= i < len(self.tokens) else "unknown" for i in ids]

    def cut(self, rng, data):
        """Cut bytes into tokens at random."""
        ids = []
        while data:
            fitting = [n for n in range(1, min(len(data), 16) + 1) if data[:n] in self.ids]
            size = rng.choice([*fitting, fitting[-1], fitting[-1]])
            ids.append(self.ids[data[:size]])
            data = data[size:]
        return ids

    def opening(self, rng):
        """Something that only counts at the start of an answer, or nothing."""
        text = rng.choice(
            [
                b"",
                b"",
                b"",
                b"[x7(",
                b"[print ",
                b" [{",
                b'[7, x,"',
                b"<",
                b'{"',
                b"```json\n",
                None,
                None,
            ]
        )
        return [self.ids["<think>"]] if text is None else self.cut(rng, text)

    def random_json(self, rng):
        """The start of a JSON string that is mostly escapes, some of them cut short."""
        words = [word for word in WORDS if "\\u" in word or not word.isascii()]
        parts = [json.dumps(w)[1:-1] if not w.isascii() else w for w in rng.choices(words, k=30)]
        text = "".join(part[: rng.choice([99, 99, 99, rng.randrange(12)])] for part in parts)
        return self.cut(rng, b'{"' + text.encode())

    def random_ids(self, rng, parts):
        """Mostly text, with markers, and now and then a token that breaks it."""
        ids = []
        for _ in range(parts):
            roll = rng.random()
            if roll < 0.75:
                ids += self.cut(rng, random_text(rng, rng.randint(1, 4)))
            elif roll < 0.9:
                # After a space, since a control token also cuts a spelled marker short.
                ids += [self.ids[b" "], self.ids[rng.choice(MARKERS)]]
            else:
                ids.append(self.ids[rng.choice([b"\xea", b"\xe5", b"\x80", b"\xf0", *JUNK])])
        return ids


toy = cache(Toy)


def random_spec(rng):
    if rng.random() < 0.08:
        return "off"
    parts = [rng.choice(["ko", "ko", "ko-strict", "ko-prefer", "ja", "ru", "utf8", "utf8"])]
    for name in rng.sample(NAMES, rng.choice([0, 0, 1, 2, 5])):
        parts.append(f"{name}={rng.choice(['ban', 0, 1.2, -1.2, 3, -0.8, 100, -100])}")
    options = {
        "thinking": ["same", "utf8", "off", "en", "ko-strict"],
        "quote": ["always", "never", "code", "names"],
        "allow": ["契", "国𠮷x", "п。"],
        "gloss": ["on"],
        "drift": [-6, -0.5, "ban"],
    }
    parts += [f"{n}={rng.choice(v)}" for n, v in options.items() if rng.random() < 0.3]
    return ", ".join(parts)


def random_reading(rng, rules, prompt):
    """What the product reads in a prompt, with names and the rule for JSON drawn at random."""
    reading, _ = rules.prompts.read(parse_policy(random_spec(rng)), prompt)
    if reading.policy.quote == "names":
        names = "".join(rng.sample("契約国资пр𠮷😀。", rng.choice([0, 1, 3])))
        reading = reading._replace(names=names, source_in_json=rng.random() < 0.6)
    latin = rng.sample(["AWS", "print", "Printer", "x7", "é"], rng.choice([0, 2]))
    return reading._replace(latin_names=tuple(latin) if reading.policy.drift else ())
