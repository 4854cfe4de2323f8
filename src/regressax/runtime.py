"""How kernels meet JAX: precision, devices, seeds and the compilation cache.

Every setting here holds only while one of our kernels runs. The caller's JAX code keeps its own.
"""

import math
import os
import secrets
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.custom_batching import sequential_vmap
from jax.experimental.compilation_cache import compilation_cache
from numpy.typing import NDArray

from regressax.errors import RegressaxError, check_choice, check_count

_compiling = threading.RLock()


class Kernel:
    """A pure function, jitted. Arrays are positional arguments, and static options keywords."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._programs: dict[Any, Callable[..., Any]] = {}

    def __call__(self, *arrays: Any, **options: Any) -> Any:
        program = self.compile(*arrays, **options)
        with jax.enable_x64(True):
            return program(*arrays)

    def compile(self, *arrays: Any, device: Any = None, **static: Any) -> Callable[..., Any]:
        leaves, structure = jax.tree.flatten(arrays)
        signature = (device, structure, *[(a.shape, a.dtype) for a in leaves], *static.items())
        if signature not in self._programs:
            with _compiling, settings(), jax.default_device(device), _disk_cache():
                if signature not in self._programs:
                    self._programs[signature] = self.jit(**static).lower(*arrays).compile()
        return self._programs[signature]

    def jit(self, **static: Any) -> Any:
        def bound(*arrays: Any) -> Any:
            return self.function(*arrays, **static)

        bound.__name__ = self.function.__name__
        return jax.jit(bound)


class HostKernel(Kernel):
    """A kernel for small, sequential work, which an accelerator would only slow down."""

    def compile(self, *arrays: Any, device: Any = None, **static: Any) -> Callable[..., Any]:
        return super().compile(*arrays, device=device or host().devices[0], **static)


def in_turn(function: Callable[..., Any]) -> Callable[..., Any]:
    """A factorisation that, under `vmap`, takes a CPU's matrices one at a time.

    Given a batch, the LAPACK calls of jax 0.10 wait on the thread pool that they run in, and
    several at a time can hang it.
    """
    return partial(jax.lax.platform_dependent, cpu=sequential_vmap(function), default=function)


@contextmanager
def settings() -> Iterator[None]:
    with (
        jax.enable_x64(True),
        jax.default_matmul_precision("highest"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.threefry_partitionable(True),
        jax.debug_nans(False),
    ):
        yield


@contextmanager
def _disk_cache() -> Iterator[None]:
    """Point JAX's persistent cache at our folder for one compilation, unless the user has one."""
    folder = os.environ.get("REGRESSAX_CACHE") or platformdirs.user_cache_dir("regressax")
    if folder == "off" or jax.config.values["jax_compilation_cache_dir"]:
        yield
        return
    ours = {"jax_compilation_cache_dir": folder, "jax_persistent_cache_min_compile_time_secs": 0}
    theirs = {name: jax.config.values[name] for name in ours}
    try:
        _configure(ours)
        with warnings.catch_warnings():
            # A folder that cannot be written, or a damaged entry, only costs a compilation.
            warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation")
            yield
    finally:
        _configure(theirs)


def _configure(options: dict[str, Any]) -> None:
    for name, value in options.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


@dataclass(frozen=True)
class Hardware:
    """Where kernels run, and in which precision. It holds names, so it can go to a worker."""

    platform: str | None = None
    ids: tuple[int, ...] = ()
    precision: str | None = None

    @classmethod
    def choose(cls, device: Any = None, precision: str | None = None) -> "Hardware":
        """`device` is a JAX device, a list of them, or a platform such as "cpu" or "gpu"."""
        if precision is not None:
            check_choice("precision", precision, ["float64", "float32"])
        device = jax.config.values["jax_default_device"] if device is None else device
        if device is None or isinstance(device, str):
            return cls(device, (), precision)
        devices = list(device) if isinstance(device, Sequence) else [device]
        if not devices or not all(isinstance(one, jax.Device) for one in devices):
            raise RegressaxError("`device` is one of jax.devices(), a list of them, or 'cpu'.")
        return cls(devices[0].platform, tuple(one.id for one in devices), precision)

    @property
    def devices(self) -> list[Any]:
        try:
            local = jax.local_devices(backend=self.platform)
        except RuntimeError as error:
            raise RegressaxError(
                f"JAX has no {self.platform!r} device here. Install regressax with its cuda or "
                "tpu extra, or leave `device` out."
            ) from error
        return [device for device in local if not self.ids or device.id in self.ids]

    @property
    def dtype(self) -> np.dtype[Any]:
        native = "float32" if self.devices[0].platform == "tpu" else "float64"
        return np.dtype(self.precision or native)


def aligned_empty(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """An array on a 64-byte boundary, which JAX on a CPU then reads in place."""
    size = math.prod(shape)
    room = np.empty(size + 7)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)


def host() -> Hardware:
    """The CPU, unless the user has barred JAX from it."""
    allowed = jax.config.values["jax_platforms"] or "cpu"
    return Hardware("cpu" if "cpu" in allowed else None)


def resolve_seed(seed: int | None) -> int:
    """The seed given, or a fresh one that the result can then report."""
    return secrets.randbits(31) if seed is None else check_count("seed", seed, 0, 2**64 - 1)


def key_data(seed: int, stream: int = 0) -> NDArray[np.uint32]:
    """A seed as an array that a kernel can take. `as_key` turns it into a key there."""
    return np.random.SeedSequence(seed, spawn_key=[stream]).generate_state(2).astype(np.uint32)


def as_key(data: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")
