"""Choose the back end for a device. Triton is imported only when it is chosen."""

import os

import torch

from vllm_hangul_bias_kernels.slots import Slots
from vllm_hangul_bias_kernels.tables import Tables


def runs_triton(device: torch.device) -> bool:
    return device.type in ("cuda", "xpu") or os.environ.get("TRITON_INTERPRET") == "1"


def create_slots(tables: Tables, history: torch.Tensor) -> Slots:
    """Return the slots for an engine whose history is this tensor."""
    if runs_triton(history.device):
        from vllm_hangul_bias_kernels.slots_triton import TritonSlots

        return TritonSlots(tables, history)
    from vllm_hangul_bias_kernels.bias_torch import TorchSlots

    return TorchSlots(tables, history)
