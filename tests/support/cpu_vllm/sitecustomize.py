"""Test-only: what vLLM must see in every process, before it builds a config.

Python imports this at start when the folder is on PYTHONPATH, so spawned processes get it too.
"""

import importlib.metadata
import os

_installed_version = importlib.metadata.version


def _version(name):
    # Older wheels ignore VLLM_TARGET_DEVICE and take the CPU platform only for a "+cpu" build.
    found = _installed_version(name)
    if name == "vllm" and tuple(map(int, found.split(".")[:2])) < (0, 28):
        return f"{found}+cpu"
    return found


def _keep_async_scheduling():
    from vllm.platforms.cpu import CpuPlatform

    update = CpuPlatform.check_and_update_config

    def update_the_rest(config):
        wanted = config.scheduler_config.async_scheduling
        update(config)
        config.scheduler_config.async_scheduling = wanted

    CpuPlatform.check_and_update_config = staticmethod(update_the_rest)


importlib.metadata.version = _version
if os.environ.get("CPU_SHIM_ASYNC") == "1":  # the CPU platform would force it off
    _keep_async_scheduling()
