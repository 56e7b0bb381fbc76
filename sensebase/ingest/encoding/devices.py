"""Which device a model runs on, and how much memory it has."""

import os
import platform
import shutil

import torch

from sensebase.errors import InputError
from sensebase.ingest.encoding.quiet import first_line
from sensebase.messages import format_bytes, option, warn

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


def free_memory(device: str) -> int:
    """Of a GPU, in bytes. A kind that does not tell is taken to have 2 GB."""
    if device.startswith("mps"):
        return int(torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return torch.cuda.mem_get_info(device)[0] if device.startswith("cuda") else 2 * 10**9


def is_out_of_memory(error: BaseException) -> bool:
    """Or was caused by that. MPS and cuBLAS say so with a plain RuntimeError."""
    cause = error.__cause__ or error
    is_said = isinstance(cause, RuntimeError) and any(sign in str(cause) for sign in _OUT_OF_MEMORY)
    return is_said or isinstance(cause, torch.OutOfMemoryError)
