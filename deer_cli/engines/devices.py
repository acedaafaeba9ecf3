"""Choose a device, without importing torch on a machine that has no GPU to offer it."""

import ctypes
import importlib.util
import os
import re
import runpy
import sys
from pathlib import Path

from deer_cli.errors import DeerError, UsageError


def resolve_device(name: str | None = None) -> str:
    """Turn `auto`, `cpu`, `cuda[:N]` or `mps` into a device that exists."""
    name = (name or os.environ.get("DEER_DEVICE") or "auto").lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise UsageError(f"Unknown device {name!r}; use auto, cpu, cuda, cuda:N or mps.")
    if name == "auto":
        return "cuda" if cuda_devices() else "cpu"
    if name == "mps" and not _has_mps():
        raise DeerError("The device mps is not available here; use --device cpu.")
    if name.startswith("cuda") and int(name.partition(":")[2] or 0) >= (count := cuda_devices()):
        raise DeerError(f"The device {name} is not available: torch finds {count} CUDA devices here. Use --device cpu.")
    return name


def cuda_devices() -> int:
    if not (_driver_has_device() and _torch_has_cuda()):
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def cpu_cores() -> int:
    """The cores that this process may use, or fewer under `DEER_THREADS`."""
    if (limit := os.environ.get("DEER_THREADS", "")).isdigit() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _driver_has_device() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)  # fails when no device is visible


def _torch_has_cuda() -> bool:
    spec = importlib.util.find_spec("torch")
    return bool(spec and spec.origin and runpy.run_path(str(Path(spec.origin).with_name("version.py")))["cuda"])


def _has_mps() -> bool:
    import torch

    return torch.backends.mps.is_available()
