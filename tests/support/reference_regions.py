"""The regions, stated as patterns over the text so far. It shares no table with the product.

It knows the markers of Qwen, Harmony and Gemma 4, each as a token of its own.
"""

import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from vllm_hangul_bias.categories import characters

WHITE = " \t\r\n"
SIGNS = "\\^_=+{([\"'"  # these are code where they may open some
NAME = r"[A-Za-z0-9_.+#-]"
AT_LINE_START = r"[\r\n][ \t>]*\Z"
# In a text's shape, `가` is any Hangul and `漢` any other letter outside ASCII, and `·` the rest.
GLOSS = r"""가[*_"'·]* ?\((?:(?!漢{8})[^)\r\n])*(?:漢{8}|[)\r\n]|(?P<open>\Z))"""

WORD = rf"[A-Za-z0-9-]{NAME}*"
BRACKETS = rf"\[(?:[\[ \t\r\n]|{WORD},)*"
BRACE = rf"(?:{BRACKETS})?\{{[ \t\r\n]*"
CALLED = rf"{BRACKETS}{WORD}"
MAY_BE_CALL = rf"{BRACKETS}|{CALLED}(?:\([ \t\r\n]*{NAME}*)?"
IS_CALL = rf"""{BRACE}'|{CALLED}\([ \t\r\n]*(?:{NAME}+=|[)"'])"""
IS_JSON = rf'(?:{BRACKETS}|{BRACE})"'
WHOLE_STRINGS = r'(?:[^"]|"(?:\\.|[^"\\])*")*'

DOLLAR = r"\$[ \t]*"
PRICE = rf"{DOLLAR}[0-9][0-9.,]*"
PRICES = rf"{DOLLAR}[0-9][0-9.,*/ \t-]*"
IS_FORMULA = rf"{DOLLAR}[A-Za-z\\({{\[|-]|{PRICE}[A-Za-z]|{PRICES}[\\^_=+{{]"

THINK, END_THINK = ("<think>", "<|channel>"), ("</think>", "<channel|>")
CALL, END_CALL = ("<tool_call>", "<|tool_call>"), ("</tool_call>", "<tool_call|>")
HEADER = ("<|start|>", "<|channel|>")
# `tail` holds this in place of Gemma's `<|channel>`, which the channel's name follows.
CHANNEL = "\ud800"
SPELLED = {
    "prompt": (*END_THINK, CHANNEL + "thought\n"),
    "header": ("analysis", "to="),
    "thinking": (*END_THINK, "<tool_call>", CHANNEL + "thought\n"),
    "call": ("</tool_call>",),
    "function": ("</function>",),
    "prose": ("<tool_call>", "<function="),
    "code": (),
}

# A row judges every token from one place, and most tokens begin alike.
remembered = lru_cache(1 << 14)


def matches(pattern, text):
    return re.fullmatch(pattern, text, re.DOTALL)


def is_letter(char):
    return char.isascii() and char.isalpha()


def is_escaped(text):
    return (len(text) - len(text.rstrip("\\"))) % 2 == 1


def last_line(text):
    return text.replace("\r", "\n").rpartition("\n")[2]


@cache
def shape(char):
    if char.isascii():
        return char
    category = characters.category_of(char)
    return "가" if category == "hangul" else "漢" if category in characters.SCRIPTS else "·"


def is_glossed(text):
    found = re.finditer(GLOSS, "".join(map(shape, last_line(text))))
    return any(match["open"] is not None for match in found)


def json_mode(text):
    """A string's end stops a gloss, as a line's end does."""
    read = {'"': "\n", "\\n": "\n", "\\r": "\n", "\\\\": ""}
    text = re.sub(r'\\.?|"', lambda m: read.get(m[0], m[0][1:]), text, flags=re.DOTALL)
    return "json_gloss" if is_glossed(text) else "json"


@dataclass(frozen=True)
class Place:
    """Where an answer stands.

    seen: the text since this region began.
    opener: what opened it. It starts with a line end if it stood at the start of a line.
    tail: the text in which a marker may be spelled.
    """

    region: str = "start"
    seen: str = ""
    opener: str = ""
    tail: str = ""
    grammar: bool = False
    may_think: bool = False
    in_prompt: bool = False
    in_word: bool = False  # in a word that began as a marker does

    @classmethod
    def after_prompt(cls, prompt, *, grammar=False, waits_for_thinking=False):
        """`prompt` is a list of characters and names of control tokens."""
        if grammar and not waits_for_thinking:
            return cls("grammar", grammar=True)
        place = cls(grammar=grammar, in_prompt=True).after_all(prompt)
        may_think = place.region == "start"
        tail = place.tail[place.tail.rfind(CHANNEL) :] if CHANNEL in place.tail else ""
        region = "start" if place.region == "thought" else place.region
        return cls(region, "", place.opener, tail, grammar, may_think)

    def enter(self, region, seen="", opener=""):
        return Place(region, seen, opener, self.tail, self.grammar, False, self.in_prompt)

    @property
    def reads_escapes(self):
        if self.region in ("call", "function"):
            return bool(re.match(self.before_json + r"\{", self.seen))
        if self.region == "fence":
            return "json" in self.opener and not self.may_close
        if self.region == "json":
            return not self.is_closed
        return self.region == "grammar" or (self.region == "start" and self.grammar)

    @property
    def before_json(self):
        return (r"[^>]*>" if self.region == "function" else "") + r"[\[ \t\r\n]*"

    @property
    def zone(self):
        """Which markers count here."""
        if self.region == "header" or self.in_prompt:
            return "header" if self.region == "header" else "prompt"
        if self.region in ("thinking", "call", "function"):
            return self.region
        is_code = {
            "span": lambda: not self.is_closed and self.seen not in ("~", "~~"),
            "fence": lambda: not self.may_close,
            "json": lambda: not self.is_closed,
        }.get(self.region, lambda: self.region in ("grammar", "unmarked"))
        return "code" if is_code() else "prose"

    @property
    def run(self):
        """The backticks or tildes that opened a span or a fence."""
        return re.match("`+|~+", self.seen if self.region == "span" else self.opener)[0][:6]

    @property
    def is_closed(self):
        if self.region == "span":
            return bool(re.match("`", self.seen) and re.search(f"[^`]{self.run}\\Z", self.seen))
        return bool(matches(WHOLE_STRINGS + r"[}\]][ \t\r\n]*", self.seen))

    @property
    def may_close(self):
        return bool(matches(f"[ \t>]*{self.run}+", last_line(self.seen)))

    @remembered
    def mode(self, char):
        """Return the mode in which the next character is weighed."""
        mode, _ = getattr(self, f"in_{self.region}")(char)
        return "code" if self.is_in_marker(char, mode) else mode

    @property
    def in_tag(self):
        starts = tuple(marker[:n] for marker in SPELLED["prose"] for n in range(1, len(marker)))
        return self.zone == "prose" and self.tail.endswith(starts)

    def is_in_marker(self, char, mode):
        if not is_letter(char) or mode.startswith("json"):
            return False
        markers = SPELLED[self.zone] + (CHANNEL + "thought\n",) * (self.region == "start")
        starts = tuple(marker[:n] for marker in markers for n in range(1, len(marker)))
        return self.in_word or self.tail.endswith(starts)

    def after_all(self, items):
        place = self
        for item in items:
            place = place.after(item) if len(item) == 1 else place.after_marker(item)
        return place

    @remembered
    def after(self, char):
        tail = self.tail[-16:] + char
        for marker in SPELLED[self.zone]:
            if tail.endswith(marker):
                return replace(self.marked(marker), tail="", in_word=False)
        if self.region == "start" and not self.in_prompt and tail.endswith(CHANNEL + "thought\n"):
            return self.enter("thinking")
        if self.in_prompt:
            stays = char in WHITE or self.region == "header"
            return replace(self if stays else self.enter("start"), tail=tail)
        mode, after = getattr(self, f"in_{self.region}")(char)
        tail = "" if "code" in (self.zone, after.zone) else tail
        return replace(after, tail=tail, in_word=self.is_in_marker(char, mode))

    def after_marker(self, name):
        """Return the place after a control token."""
        zone = self.zone
        counts = {
            "prompt": (*THINK, *END_THINK, *HEADER),
            "header": ("<|message|>",),
            "thinking": (*THINK, *END_THINK, *CALL, *HEADER, "<|message|>", "<|end|>"),
            "call": (*END_CALL, *HEADER, "<|end|>"),
            "prose": (*THINK * self.may_think, *END_THINK, *CALL, *HEADER, "<|end|>"),
        }.get(zone, (*HEADER, "<|end|>"))
        if name in counts:
            return replace(self.marked(name), tail=CHANNEL * (name == "<|channel>"), in_word=False)
        if self.region == "span":
            return replace(self.after("·"), tail="")
        return replace(self.enter("start") if zone == "prompt" else self, tail="", in_word=False)

    def marked(self, name):
        if name in THINK or name.startswith(CHANNEL):
            return self.enter("thinking")
        if name in HEADER:
            return self.enter("header")
        if name in ("analysis", "to="):
            return replace(self, opener="call" if name == "to=" else self.opener or "thinking")
        if name == "<|message|>" and self.opener == "thinking":
            return self.enter("thinking")
        if self.in_prompt:
            return self.enter("thought" if name in END_THINK else "start")
        if name in CALL or (name == "<|message|>" and self.opener == "call"):
            return self.enter("call")
        if name == "<function=":
            return self.enter("function")
        if name in (*END_CALL, "</function>") and not self.grammar:
            return self.enter("prose", "\n")
        return self.enter("start")

    # Each of the following returns a character's mode and the place after it.

    def stay(self, char):
        return replace(self, seen=self.seen + char)

    def as_prose(self, char, seen=""):
        return self.enter("prose", seen).in_prose(char)[1]

    def in_thinking(self, char):
        return "thinking", self

    def in_call(self, char):
        return "code", self.stay(char)

    in_function = in_header = in_unmarked = in_call

    def in_grammar(self, char):
        return json_mode(self.seen), self.stay(char)

    def in_start(self, char):
        if self.grammar:
            return "json", self if char in WHITE else self.enter("grammar", char)
        if char in WHITE:
            return "answer", self
        return "answer", self.enter("bracket", char) if char in "[{" else self.as_prose(char, "\n")

    def in_bracket(self, char):
        is_syntax = is_letter(char) if matches(MAY_BE_CALL, self.seen) else char in SIGNS
        mode = "code" if is_syntax else "answer"
        seen = self.seen + char
        if matches(IS_JSON, seen):
            return mode, self.enter("json", char)
        if matches(IS_CALL, seen):
            return mode, self.enter("unmarked")
        is_open = matches(f"{MAY_BE_CALL}|{BRACE}", seen)
        return mode, self.stay(char) if is_open else self.as_prose(char)

    def in_json(self, char):
        if self.is_closed and char not in WHITE + ',;/"{}[]':
            return "answer", self.as_prose(char, "\n")
        open_string = self.seen[re.match(WHOLE_STRINGS, self.seen, re.DOTALL).end() :]
        return json_mode(open_string), self.stay(char)

    def in_prose(self, char):
        mode = "gloss" if is_glossed(self.seen.rpartition("\\")[2]) else "answer"
        line_end = "\n" if re.search(AT_LINE_START, self.seen) else ""
        if is_escaped(self.seen):
            mode = "code" if char in SIGNS else "answer"
            after = self.enter("math", opener="\\" + char) if char in "([" else self.stay(char)
        elif char == "`" or (char == "~" and line_end):
            after = self.enter("span", char, line_end)
        elif char == "$" and not re.search(r"[0-9]\Z", self.seen):
            after = self.enter("dollar", char, line_end)
        else:
            after = self.stay(char)
        return mode, after

    def in_span(self, char):
        """The line on which backticks or tildes open."""
        rest = self.seen.lstrip(self.seen[0])
        if self.seen in ("~", "~~") or self.is_closed:
            return "answer", self.stay(char) if char == self.seen[0] else self.as_prose(char)
        if self.seen[0] == "~" and not char.isascii():
            return "answer", self.as_prose(char)
        if char not in "\r\n":
            return "code", self.stay(char)
        allowed = (
            ".*" if self.seen[0] == "~" else "[^`]*" if self.opener else f"[ \t]*{NAME}*[ \t]*"
        )
        if len(self.run) < 3 or not matches(allowed, rest):
            return "code", self.enter("prose", "\n")
        is_json = re.match("[ \t]*json", rest, re.IGNORECASE | re.ASCII)
        return "code", self.enter("fence", opener=self.run + "json" * bool(is_json))

    def in_fence(self, char):
        if self.may_close:
            stays = is_letter(char) or char == self.run[0]
            mode = "code" if is_letter(char) else "answer"
            return mode, self.stay(char) if stays else self.as_prose(char)
        mode = json_mode(last_line(self.seen)) if "json" in self.opener else "code"
        is_attached = "`" in self.run and re.search(rf"[)\]}}>;]{self.run}+\Z", self.seen)
        return mode, self.enter("prose", "\n") if is_attached and char in "\r\n" else self.stay(
            char
        )

    def in_dollar(self, char):
        seen = self.seen + char
        is_syntax = is_letter(char) if matches(f"{DOLLAR}|{PRICE}", self.seen) else char in SIGNS
        mode = "code" if is_syntax else "answer"
        if seen == "$$":
            return mode, self.enter("math", opener=self.opener + seen)
        if matches(IS_FORMULA, seen):
            return mode, self.enter("math", char, "$")
        if matches(f"{DOLLAR}|{PRICES}", seen):
            return mode, self.stay(char)
        closes = char == "$" and matches(PRICES, self.seen)
        return mode, self.enter("prose") if closes else self.as_prose(char)

    def in_math(self, char):
        is_sure = self.opener in ("\n$$", "\\[") or "\\" in self.seen
        mode = "code" if is_sure or char.isascii() else "answer"
        line_is_blank = re.search(r"\n[ \t\r]*\Z", self.seen)
        if char == "`" or mode == "answer":
            return mode, self.as_prose(char, "\n" if line_is_blank else "")
        spans_lines = self.opener.endswith(("$$", "["))
        if (char == "\n" and line_is_blank) or (char in "\r\n" and not spans_lines):
            return mode, self.enter("prose", "\n")
        if self.opener[0] == "\\":
            closes = is_escaped(self.seen) and char == {"(": ")", "[": "]"}[self.opener[1]]
        else:
            unescaped = re.sub(r"\\.", "_", self.seen + char, flags=re.DOTALL)
            closes = unescaped.endswith(self.opener.strip())
        return mode, self.enter("prose") if closes else self.stay(char)
