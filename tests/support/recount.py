"""Count overrides from the log of the processors in `cpu_vllm/witness.py`."""

import json

WITNESSED = ("--logits-processors", "witness:Before", "hangul_bias", "witness:After")


def moved_after(path):
    """Map each answer so far, drafts included, to whether the plugin moved the next top token."""
    tops = {"Before": {}, "After": {}}
    for line in path.read_text().splitlines():
        side, answer, top = json.loads(line)
        tops[side][tuple(answer)] = top
    return {answer: top != tops["After"][answer] for answer, top in tops["Before"].items()}


def recount(path, *answers):
    """The overrides at the steps that wrote these token ids."""
    moved = moved_after(path)
    return sum(moved[tuple(ids[:length])] for ids in answers for length in range(len(ids)))
