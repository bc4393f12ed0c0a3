"""Compare the kernel with the torch path on the device where it will run."""

from types import SimpleNamespace
from typing import NamedTuple

import torch

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias_kernels.slots import Slots
from vllm_hangul_bias_kernels.slots_torch import TorchSlots

# Each is a request, its answer so far, and drafts. Each draft adds a row in a state of its own.
_CASES: tuple[tuple[Reading, str, tuple[bytes, ...]], ...] = (
    # The opening, prose, a gloss, and inside a character.
    (
        Reading(
            Policy("ko-prefer", (("hangul", 1.2), ("special_char", -0.8)), gloss=True),
            latin_names=("AWS",),
        ),
        "1. -",
        ("가".encode(), b"(", b"\xe5"),
    ),
    # Code, inside a quoted character, and prose again.
    # The weight gives the freed tokens a bias other than zero, which a wrong read would also give.
    (
        Reading(Policy("ko-strict", (("uncategorized", -0.5),), allow="契"), source="見積書的"),
        "답: `f",
        (b"\xe8", b"`"),
    ),
    # JSON, and inside an escape.
    (Reading(Policy("ko"), names="佐藤"), '{"a": "\\', (b"u", b"4")),
)
_ACCEPTED = 3  # tokens that a step finds unread, as after accepted drafts


class BatchTypes(NamedTuple):
    """The dtypes of an engine's batches, so that it meets the kernel that the check compiled."""

    expanded_idx_mapping: torch.dtype = torch.int64
    expanded_local_pos: torch.dtype = torch.int32
    input_ids: torch.dtype = torch.int32
    pos: torch.dtype = torch.int64


class KernelMismatch(RuntimeError):
    """The kernel's result on this device is not the torch path's."""


def check_kernel(
    rules: Rules,
    slots: Slots,
    history: torch.Tensor,
    device: torch.device,
    types: BatchTypes | None = None,
) -> None:
    """Raise KernelMismatch unless `slots` gives the torch path's bits. This also compiles it.

    It borrows the first slot of the engine's `history`, so no request may be running.
    """
    plain = TorchSlots(rules.tables, history, device, slots.counts)
    generator = torch.Generator().manual_seed(0)
    cases = [(case, False) for case in _CASES] + [(_CASES[0], True)] * slots.counts
    for (reading, answer, drafts), is_shadow in cases:
        tokens = rules.text.spell(answer.encode())
        unread = tokens[-min(_ACCEPTED, history.shape[1] - 1) :]
        matcher = Matcher(rules, reading)
        matcher.accept(tokens[: len(tokens) - len(unread)])
        history[0, 1 : 1 + len(unread)] = torch.tensor(unread, dtype=history.dtype)
        newest = [*(unread[-1:] or [0]), *(i for draft in drafts for i in rules.text.spell(draft))]
        offsets = torch.arange(len(newest))
        columns = (offsets * 0, offsets, torch.tensor(newest), offsets + len(unread))
        typed = zip((types or BatchTypes())._asdict().items(), columns, strict=True)
        batch = SimpleNamespace(**{name: c.to(device, dtype) for (name, dtype), c in typed})
        shape = (len(newest), rules.tables.vocab_size)
        logits = torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
        logits[:, ::7], logits[:, ::11] = -torch.inf, -0.0
        found, expected = (logits.to(device, copy=True) for _ in range(2))
        findings = []
        for back_end, result in ((slots, found), (plain, expected)):
            back_end.admit(0, matcher, 1, is_shadow=is_shadow)
            back_end.flush()
            findings.append(back_end.apply(result, batch))
        # This waits for the device, so the history is no longer being read.
        wrong = (found.view(torch.int32) != expected.view(torch.int32)).nonzero().tolist()
        history[0, : 1 + len(unread)] = 0
        if wrong:
            row, token = wrong[0]
            raise KernelMismatch(
                f"On {device}, the {slots.name} kernel and the torch path differ in {len(wrong):,} "
                f"logits under '{reading.policy}'. In row {row}, token {token} became "
                f"{found[row, token]}, and not {expected[row, token]}."
            )
        counted, right = (overridden and overridden() for overridden in findings)
        if counted != right:
            raise KernelMismatch(
                f"On {device}, the {slots.name} kernel finds overrides at {counted} under "
                f"'{reading.policy}', and the torch path at {right}."
            )
    slots.admit(0, None, 0)
    slots.flush()
