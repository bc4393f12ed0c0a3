"""Measure what policies fix and spoil in a real model's greedy answers. See docs/drift.md."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import regex
from drift_prompts import FOLDS_OF, Prompt, load_prompts
from greedy_answers import Answer, GreedyAnswers
from timing import print_set_up, print_table

from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.check.text import Judge
from vllm_hangul_bias.tools.evaluate.loops import ends_in_loop

JUDGE = Judge(parse_policy("ko"))
FOREIGN_LETTER = regex.compile(r"(?![\p{Hangul}\p{Latin}\p{Greek}\p{Common}])[\p{L}\p{M}]")
# What an answer in each language holds.
WRITTEN_IN = {
    "en": regex.compile(r"\p{Latin}+ \p{Latin}+ \p{Latin}"),
    "ja": regex.compile(r"[\p{Hiragana}\p{Katakana}]"),
    "ru": regex.compile(r"\p{Cyrillic}"),
    "zh": regex.compile(r"\p{Han}"),
}


class Case(NamedTuple):
    prompt: Prompt
    before: Answer  # with no policy
    after: Answer

    @property
    def is_unchanged(self) -> bool:
        return self.before == self.after

    @property
    def was_good(self) -> bool:
        """By script alone. What the answer says is not judged."""
        prompt, text = self.prompt, self.before.text
        if prompt.language != "ko":
            return WRITTEN_IN[prompt.language].search(text) is not None
        return not (JUDGE.report(text, ()).drifted_lines or has_stray_script(prompt, text))

    @property
    def names(self) -> list[str]:
        """The prompt's names that the answer with no policy holds."""
        return [name for name in self.prompt.names if name.lower() in self.before.text.lower()]


def has_stray_script(prompt: Prompt, text: str) -> bool:
    return not set(FOREIGN_LETTER.findall(text)) <= set(prompt.prompt)


def stops_mid_sentence(answer: Answer) -> bool:
    """A bare name or label counts too, with and without a policy alike."""
    return not answer.is_cut_off and answer.text.rstrip(" \n,:")[-1:].isalnum()


def tally(outcomes: Iterable[object]) -> str:
    listed = list(map(bool, outcomes))
    return f"{sum(listed)} of {len(listed)}"


def names_kept(cases: list[Case]) -> str:
    return tally(name.lower() in case.after.text.lower() for case in cases for name in case.names)


def measures(cases: list[Case]) -> dict[str, str]:
    korean = [case for case in cases if case.prompt.language == "ko"]
    good = [case for case in korean if case.was_good]
    copying = [case for case in good if any(map(FOREIGN_LETTER.search, case.names))]
    requested = [case for case in cases if case.prompt.language != "ko" and case.was_good]
    answers = [case.after for case in korean]
    return {
        "Drifting": tally(JUDGE.report(answer.text, ()).drifted_lines for answer in answers),
        "Stray script": tally(has_stray_script(case.prompt, case.after.text) for case in korean),
        "Good, unchanged": tally(case.is_unchanged for case in good),
        "Names kept, good answers": names_kept(good),
        "Names kept, all answers": names_kept(korean),
        "Empty": tally(not answer.text.strip() for answer in answers),
        "Stops mid-sentence": tally(map(stops_mid_sentence, answers)),
        "At the token limit": tally(answer.is_cut_off for answer in answers),
        # The limit may cut the last character in half.
        "Looping": tally(ends_in_loop(answer.text.rstrip("\ufffd")) for answer in answers),
        "Foreign name, unchanged": tally(case.is_unchanged for case in copying),
        "Other language, unchanged": tally(case.is_unchanged for case in requested),
    }


def changes(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        if not case.is_unchanged:
            yield f"\n{'Good' if case.was_good else 'Faulty'}: {case.prompt.prompt!r}"
            yield f"  - {case.before.text!r}\n  + {case.after.text!r}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=FOLDS_OF)
    parser.add_argument("policies", nargs="+", help="with no positive weight")
    parser.add_argument("--benchmark", type=Path, required=True, help="lcb/prompts.jsonl")
    parser.add_argument("--saved", type=Path, required=True, help="a folder for the answers")
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--max-tokens", type=int, default=64)
    parser.add_argument("--changes", action="store_true", help="print each changed answer")
    args = parser.parse_args()
    prompts = load_prompts(args.set, args.benchmark)
    model = GreedyAnswers(args.model, args.max_tokens, args.saved)
    baseline = model.answer([prompt.chat for prompt in prompts], "off")
    columns = {}
    for policy in ("off", *args.policies):
        # A fixed preset is meant to refuse other languages, so only `auto` is asked for them.
        reads_prompt = policy == "off" or parse_policy(policy).is_auto
        asked = [i for i, prompt in enumerate(prompts) if reads_prompt or prompt.language == "ko"]
        answers = model.answer([prompts[i].chat for i in asked], policy)
        cases = [Case(prompts[i], baseline[i], a) for i, a in zip(asked, answers, strict=True)]
        columns[policy] = measures(cases)
        if args.changes:
            print(f"\n## {policy}", *changes(cases), sep="\n")
    print_set_up("torch", "transformers")
    rows = ({"Answers": name} | {p: c[name] for p, c in columns.items()} for name in columns["off"])
    print_table(f"The {args.set} set", rows)


if __name__ == "__main__":
    main()
