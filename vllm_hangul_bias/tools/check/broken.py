"""What the commands count in an answer: banned characters, and broken ones."""

import re

from vllm_hangul_bias.tools.check.text import Auditor, Finding

BROKEN = "broken"
REPLACEMENT = "\ufffd"
_BROKEN_RUN = re.compile(f"{REPLACEMENT}+")
_WHOLE_RUN = re.compile(f"[^{REPLACEMENT}]+")


def without_cut_character(text: str, *, is_cut_off: bool) -> str:
    """The token limit can fall inside a character, which is no fault of the model's."""
    return text.rstrip(REPLACEMENT) if is_cut_off else text


def find_faults(auditor: Auditor, text: str, prompt: str = "") -> list[Finding]:
    """Return the policy's findings in order, with U+FFFD as BROKEN under every policy.

    In finished text, U+FFFD is all that remains of bytes that were not UTF-8.
    """
    findings = auditor.findings(text, prompt)
    if REPLACEMENT not in text:
        return findings
    banned = [
        Finding(finding.start + run.start(), run[0], finding.category)
        for finding in findings
        for run in _WHOLE_RUN.finditer(finding.text)
    ]
    broken = [Finding(run.start(), run[0], BROKEN) for run in _BROKEN_RUN.finditer(text)]
    return sorted(banned + broken)
