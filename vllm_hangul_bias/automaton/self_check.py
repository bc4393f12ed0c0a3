"""Compare the kernel with the torch path on the device where it will run."""

from collections.abc import Iterator
from types import SimpleNamespace

import torch

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias_kernels.slots import Slots
from vllm_hangul_bias_kernels.slots_torch import TorchSlots

_PROMPT = "AWS 見積書"
# Each is a policy, the answer so far, and drafts. Each draft adds a row in a state of its own.
_CASES = (
    (
        Policy("ko", (("hangul", 1.2), ("special_char", -0.8)), gloss=True),
        "가 계약",
        ("(", b"\xe5"),
    ),
    (Policy("ko-strict", allow="契"), "답: `f", (b"\xe8", "`")),
)
_ACCEPTED = 3  # tokens that a step finds unread, as after accepted drafts


class KernelMismatch(RuntimeError):
    """The kernel's result on this device is not the torch path's."""


def check_kernel(rules: Rules, slots: Slots, history: torch.Tensor, device: torch.device) -> None:
    """Raise KernelMismatch unless `slots` gives the torch path's bits. This also compiles it.

    It borrows the first slot of the engine's `history`, so no request may be running.
    """
    plain = TorchSlots(rules.tables, history, device)
    generator = torch.Generator().manual_seed(0)
    for policy, answer, drafts in _CASES:
        tokens = rules.text.spell(answer.encode())
        unread = tokens[-min(_ACCEPTED, history.shape[1] - 1) :]
        matcher = Matcher(rules, policy, _PROMPT)
        matcher.accept(tokens[: len(tokens) - len(unread)])
        history[0, 1 : 1 + len(unread)] = torch.tensor(unread, dtype=history.dtype)
        newest = [*(unread[-1:] or [0]), *_spelled(rules, drafts)]
        offsets = torch.arange(len(newest), device=device)
        # With vLLM's own dtypes, so that it meets the kernel that is compiled here.
        batch = SimpleNamespace(
            expanded_idx_mapping=torch.zeros_like(offsets),
            expanded_local_pos=offsets.int(),
            input_ids=torch.tensor(newest, dtype=torch.int32, device=device),
            pos=offsets + len(unread),
        )
        shape = (len(newest), rules.tables.vocab_size)
        logits = torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
        logits[:, ::7], logits[:, ::11] = -torch.inf, -0.0
        found, expected = (logits.to(device, copy=True) for _ in range(2))
        for back_end, result in ((slots, found), (plain, expected)):
            back_end.admit(0, matcher, 1)
            back_end.flush()
            back_end.apply(result, batch)
        # This waits for the device, so the history is no longer being read.
        wrong = (found.view(torch.int32) != expected.view(torch.int32)).nonzero().tolist()
        history[0, : 1 + len(unread)] = 0
        if wrong:
            row, token = wrong[0]
            raise KernelMismatch(
                f"On {device}, the {slots.name} kernel and the torch path differ in {len(wrong):,} "
                f"logits under '{policy}'. In row {row}, token {token} became "
                f"{found[row, token]}, and not {expected[row, token]}."
            )
    slots.admit(0, None, 0)
    slots.flush()


def _spelled(rules: Rules, drafts: tuple[str | bytes, ...]) -> Iterator[int]:
    for draft in drafts:
        yield from rules.text.spell(draft.encode() if isinstance(draft, str) else draft)
