"""Choose the back end for a device. Triton is imported only when it is chosen."""

import os

import torch

from vllm_hangul_bias_kernels.slots import Slots
from vllm_hangul_bias_kernels.slots_torch import TorchSlots
from vllm_hangul_bias_kernels.tables import Tables


def runs_triton(device: torch.device) -> bool:
    return device.type in ("cuda", "xpu") or os.environ.get("TRITON_INTERPRET") == "1"


def create_slots(
    tables: Tables, history: torch.Tensor, device: torch.device, counts: bool = False
) -> Slots:
    """Return the slots for logits on `device`. The history may be in pinned host memory."""
    if runs_triton(device):
        from vllm_hangul_bias_kernels.slots_triton import TritonSlots

        return TritonSlots(tables, history, device, counts)
    return TorchSlots(tables, history, device, counts)
