"""A Triton driver for a GPU that is not there: it compiles for real and launches nothing.

What remains of a launch is Triton's own Python, which is most of a small step's cost.
"""

from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
}


class AbsentGpu:
    """Becomes Triton's active driver. `launches` counts the launches."""

    def __init__(self, target: str) -> None:
        self._target = TARGETS[target]
        self._device = list(TARGETS).index(target)
        self.launches = 0
        self.utils = SimpleNamespace(
            get_device_properties=lambda _: {"max_shared_mem": 1 << 16},
            load_binary=lambda *_: (object(), object(), 0, 0, 1024),
            unload_module=lambda _: None,
        )
        triton.runtime.driver.set_active(self)

    def get_current_target(self) -> GPUTarget:
        return self._target

    def get_current_device(self) -> int:
        return self._device

    def get_current_stream(self, _device: int) -> int:
        return 0

    def launcher_cls(self, *_: Any) -> Any:
        def launch(*_: Any) -> None:
            self.launches += 1

        return launch

    def variants(self, kernel: Any) -> list[Any]:
        """Return what has been compiled of a `triton.jit` function for this target."""
        return list(kernel.device_caches[self._device][0].values())
