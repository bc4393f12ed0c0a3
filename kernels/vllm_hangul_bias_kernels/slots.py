"""What the back ends ask of an engine and of a request, and what they offer in return."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from vllm_hangul_bias_kernels.tables import Exemptions, PolicyTables

if TYPE_CHECKING:
    from torch import Tensor, device


class Patch(NamedTuple):
    """The bias of every next token: a row that many states share, with a few values replaced.

    A token with no bias has -0.0, the one number whose addition keeps every bit of every logit.
    """

    row_key: int  # equal keys mean equal rows
    build_row: Callable[[], np.ndarray]  # returns [vocab] float32
    tokens: np.ndarray  # int64 ids, each at most once
    values: np.ndarray  # float32


class Request(Protocol):
    """A request as the host's matcher has prepared it."""

    state: int  # after the tokens that it has so far
    tables: PolicyTables

    @property
    def exemptions(self) -> Exemptions | None:
        """None where the request may write nothing that its policy penalises."""

    def advance(self, state: int, tokens: Iterable[int]) -> int:
        """Return the state after some more tokens."""

    def patch(self, state: int) -> Patch:
        """Return the bias of the token that follows a state."""


class Batch(Protocol):
    """One step's rows, as vLLM's `LogitsContext` has them. Each tensor is [rows].

    A request's rows are adjacent: one for its last committed token, then one for each draft.
    """

    @property
    def expanded_idx_mapping(self) -> "Tensor":
        """The row's slot."""

    @property
    def expanded_local_pos(self) -> "Tensor":
        """The row's place among its request's rows."""

    @property
    def input_ids(self) -> "Tensor":
        """The row's newest token."""

    @property
    def pos(self) -> "Tensor":
        """That token's position in the request."""


# Lists the rows whose top token the bias changed, each as its slot and its place among that
# request's rows. It does not wait for the device, so call it only once the step is done.
Overridden = Callable[[], list[tuple[int, int]]]


class Slots(Protocol):
    """A back end for an engine that keeps its requests in numbered slots.

    It is built on the engine's history, [slots, positions] int32, which holds each slot's
    committed tokens, prompt included. A step reads from it only the drafts that were accepted.
    """

    name: str
    counts: bool  # whether a step also finds where the bias changes the top token
    batch_device: "device"  # where it reads a batch without waiting

    def admit(
        self, slot: int, request: Request | None, length: int, *, is_shadow: bool = False
    ) -> None:
        """Give a slot to a request that has `length` tokens so far. It takes effect at `flush`.

        A shadow's logits are left as they are. Only a back end that counts takes one.
        """

    def flush(self) -> None:
        """Make the admissions since the last call take effect."""

    def apply(self, logits: "Tensor", batch: Batch) -> Overridden | None:
        """Add each row's bias to [rows, vocab] float32 logits, in place."""
