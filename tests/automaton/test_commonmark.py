"""Code regions agree with the fences and code spans of markdown-it-py, a CommonMark parser."""

import json
import random
import re

from markdown_it import MarkdownIt

from support.region_reader import region_reader
from support.shared_data import data_file

PARSER = MarkdownIt("commonmark", {"html": False})
FIRST_LABEL = 0x20000
PROSE = ("answer", "gloss")


def commonmark_code(text):
    """Return the indices of the letters in fences and code spans.

    The parser gives no positions within a line, so each letter becomes a letter of its own.
    """
    letters = [index for index, char in enumerate(text) if char.isalpha()]
    labelled = list(text)
    for nth, index in enumerate(letters):
        labelled[index] = chr(FIRST_LABEL + nth)
    blocks = PARSER.parse("".join(labelled))
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    code = "".join(t.info + t.content for t in tokens if t.type in ("fence", "code_inline"))
    return {letters[ord(char) - FIRST_LABEL] for char in code if char.isalpha()}


def our_code(text):
    modes = region_reader().modes(text)
    return {i for i, char in enumerate(text) if char.isalpha() and modes[i] not in PROSE}


def random_markdown(rng):
    def words():
        choices = [
            "함수",
            "print",
            "값을",
            "x = 1",
            "좋아요~~~",
            "~~취소~~",
            "**굵게**",
            "\\`",
            "1~3",
        ]
        return " ".join(["글", *rng.choices(choices, k=rng.randint(0, 3)), "끝"])

    def span():
        size = rng.randint(1, 3)
        inner = rng.choice(["", " " + "`" * rng.choice([n for n in range(1, 5) if n != size])])
        first = rng.choice(["f(x)", "값", "<tool_call>", "$x", "~~~"])
        return f"{'`' * size}{first}{inner} y{'`' * size}"

    def fence(longest):
        sign, size = rng.choice("``~"), rng.randint(3, longest)
        lines = [
            "x = 1",
            "",
            "  // 주석",
            "# use ```",
            's = "```"',
            "a ~~~",
            "`b`",
            f"{sign * size}sh",
        ]
        body = rng.choices(lines, k=rng.randint(0, 4))
        if size > 3:
            body += fence(size - 1)
        language = rng.choice(["", "py", "json", "c++ ", " sh", "js title=a"])
        return [
            sign * size + language,
            *body,
            sign * rng.randint(size, longest) + rng.choice(["", " "]),
        ]

    def block():
        lines = [f"{words()} {span()}은 {words()}"] if rng.random() < 0.5 else fence(6)
        first, rest = rng.choice([("", ""), ("", ""), ("> ", "> "), ("1. 글\n   ", "   ")])
        return first + f"\n{rest}".join(lines)

    return "\n\n".join(block() for _ in range(rng.randint(1, 5))).replace(
        "\n", rng.choice(["\n", "\n", "\r\n"])
    )


def test_generated_markdown():
    rng = random.Random(0)
    texts = [random_markdown(rng) for _ in range(1000)]
    assert sum(bool(commonmark_code(text)) for text in texts) > 900
    assert [text for text in texts if our_code(text) != commonmark_code(text)] == []


def test_published_answers_differ_only_where_they_are_bare_json():
    lines = data_file("lcb/completions.jsonl").read_text().splitlines()
    texts = [json.loads(line)["completion"] for line in lines]
    differing = [text for text in texts if our_code(text) != commonmark_code(text)]
    assert differing == [text for text in texts if re.match(r'[\s\[]*\{\s*"', text)]
    assert (len(texts), len(differing)) == (1596, 23)
