"""Which device a model runs on, and how much of a batch it can take."""

import os
import platform
import shutil

import torch

from sensebase.errors import InputError
from sensebase.ingest.encoding.quiet import first_line
from sensebase.messages import format_bytes, option, warn

# Positions in a batch, padding included. A CPU is fastest while a batch stays in its cache, and
# an accelerator gains nothing beyond the largest.
_CPU_BUDGET = 1024
_SMALLEST_BUDGET, _LARGEST_BUDGET = 512, 32_768
_BUDGET_IF_MEMORY_IS_UNKNOWN = 8192
# About how many vectors of the model's width a block holds at once for each position.
_WORKING_VECTORS = 32
_CPU_PADDING = 16
# glibc raises its threshold for returning memory to the size of a freed block, up to 32 MiB.
_LARGEST_KEPT_BYTES = 31 << 20
_OUT_OF_MEMORY = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "Invalid buffer size")

# A forked child has none of OpenMP's threads, and would wait for them for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def choose_device(device: str | torch.device | None) -> str:
    """The device's full name. Each thread has its own idea of which GPU plain `cuda` means."""
    if device is None:
        others = "mps" if torch.backends.mps.is_available() else "cpu"
        device = "cuda" if torch.cuda.is_available() else others
        if device == "cpu" and (reason := unusable_gpu()):
            warn(f"{reason}, so the model runs on the CPU. {option('device', 'cpu')} accepts that.")
    try:
        trial = torch.zeros(1, device=device)
        trial.cpu()
    except Exception as error:  # The type depends on the back end that is missing.
        raise InputError(
            f"The device {str(device)!r} cannot be used ({first_line(error)}). Try 'cpu'."
        ) from error
    return str(trial.device)


def available_devices() -> dict[str, str]:
    """Each device's name, and what it is."""
    instructions = torch.backends.cpu.get_cpu_capability()
    devices = {"cpu": f"{platform.machine()}, {instructions}, {torch.get_num_threads()} threads"}
    for number in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_properties(number)
        devices[f"cuda:{number}"] = f"{gpu.name}, {format_bytes(gpu.total_memory)}"
    return devices | ({"mps": "Apple's GPU"} if torch.backends.mps.is_available() else {})


def unusable_gpu() -> str | None:
    """Why torch cannot use an NVIDIA GPU that this machine seems to have and has not hidden."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        torch.cuda.init()
    except Exception as error:  # A build without CUDA raises AssertionError.
        return f"NVIDIA's driver is installed, but torch cannot use a GPU ({first_line(error)})"
    return None


def device_kind(device: str) -> str:
    return device.partition(":")[0]


def batch_budget(device: str, *, dimension: int, layers: int) -> int:
    """How many positions a batch may have: on a GPU, what half of its free memory holds."""
    kind = device_kind(device)
    if kind == "cpu":
        return _CPU_BUDGET
    if kind == "cuda":
        free = torch.cuda.mem_get_info(device)[0]
    elif kind == "mps":
        free = torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    else:
        return _BUDGET_IF_MEMORY_IS_UNKNOWN
    position_bytes = 4 * dimension * (_WORKING_VECTORS + layers + 1)
    return max(_SMALLEST_BUDGET, min(_LARGEST_BUDGET, free // 2 // position_bytes))


def padding_allowed(device: str, budget: int) -> int:
    """How much padding a batch may have: about the cost of starting another batch."""
    return _CPU_PADDING if device_kind(device) == "cpu" else budget // 10


def keep_freed_memory() -> None:
    """Spare every layer of every batch the page faults of fresh memory.

    glibc hands a large freed block back to the system, unless it has seen a larger one freed.
    """
    torch.empty(_LARGEST_KEPT_BYTES, dtype=torch.uint8)


def is_out_of_memory(error: BaseException | None) -> bool:
    """MPS and cuBLAS report a lack of memory with a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY)
    )
