"""The name and the meaning of each figure, in the order in which they are shown."""

from typing import NamedTuple


class Measure(NamedTuple):
    label: str
    meaning: str


# Each compares a policy's answer with the answer to the same request under `off`.
PAIRED = {
    "fixed": Measure(
        "Faulty answers fixed",
        "The answer had a fault with no policy. Now it has none, and it has lost nothing.",
    ),
    "worsened": Measure(
        "Faulty answers made worse",
        "The answer had a fault with no policy. Now it is empty, or has lost a name, call or JSON.",
    ),
    "harmed": Measure(
        "Good answers harmed",
        "The answer had no fault with no policy. Now one of the next five holds for it.",
    ),
    "made_faulty": Measure("Made faulty", "It now has a fault."),
    "lost_name": Measure(
        "Lost a name",
        "It copied a name from the prompt, such as 佐藤健一 or iPhone, and no longer does.",
    ),
    "lost_language": Measure(
        "Lost its language",
        "It used a script that the prompt wants, as a translation does, and no longer does.",
    ),
    "lost_form": Measure(
        "Lost a call or JSON", "It makes fewer calls to a tool, or JSON that was valid is not."
    ),
    "cut_short": Measure(
        "Cut short",
        "It stops at under half its length, or runs into the token limit where it had finished.",
    ),
    "changed": Measure(
        "Good answers changed",
        "A good answer differs in any way, harmed or not. No measure sees meaning, so read these.",
    ),
}
# Each is a share of one policy's answers.
SHARES = {
    "faulty": Measure("Faulty", "It has one of the next five faults."),
    "stray": Measure(
        "Stray script",
        "It has a character of a script that the prompt does not want. Names from the prompt pass.",
    ),
    "broken": Measure("Broken character", "It has U+FFFD, the remains of half a character."),
    "drift": Measure(
        "Drift", "A line of five or more words is mostly not in the language that the prompt wants."
    ),
    "empty": Measure("Empty", "It has no text and no tool call. A thought is not an answer."),
    "looping": Measure("Looping", "It ends in one stretch said three times or more."),
    "cut_off": Measure("Cut off", "It reached the token limit. That alone is no fault."),
    "unchanged": Measure("Unchanged", "It equals the answer with no policy."),
    "names_kept": Measure(
        "Names kept", "It keeps each name that the answer with no policy copied from the prompt."
    ),
}
SPEED = "tokens_per_second"
RATES = SHARES | {
    SPEED: Measure("Tokens a second, per request", "Other load on the machine changes it.")
}
MEASURES = PAIRED | RATES
