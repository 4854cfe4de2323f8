"""How kernels meet JAX: precision, devices and seeds.

Every setting here holds only while one of our kernels runs. The caller's JAX code keeps its own.
"""

import math
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.custom_batching import sequential_vmap
from numpy.typing import NDArray

from regressax.cache import load_or_compile
from regressax.errors import RegressaxError, check_choice, check_count

# A CPU resamples this many numbers in about the second more that an H100 takes to compile.
_WORTH_A_GPU = 2**28

# jax 0.10, the last for Python 3.11, compiles in a third of the time with XLA's older emitters.
_QUICKER = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}

# NumPyro keeps one global stack of handlers, so only one thread may trace at a time.
_compiling = threading.RLock()
_process_with_jax: int | None = None


class Kernel:
    """A pure function, jitted. Arrays are positional arguments, and static options keywords.

    It runs on the CPU, unless `device` or the placement of its arrays says otherwise.
    """

    def __init__(self, function: Callable[..., Any], **compiler_options: Any) -> None:
        self.function, self.compiler_options = function, _QUICKER | compiler_options
        self._programs: dict[Any, Callable[..., Any]] = {}

    def __call__(self, *arrays: Any, **options: Any) -> Any:
        program = self.compile(*arrays, **options)
        with _running():
            return program(*arrays)

    def compile(self, *arrays: Any, device: Any = None, **static: Any) -> Callable[..., Any]:
        leaves, structure = jax.tree.flatten(arrays)
        signature = (device, structure, *[(a.shape, a.dtype) for a in leaves], *static.items())
        if signature not in self._programs:
            with settings(device), _compiling:
                if signature not in self._programs:
                    lowered = self.jit(**static).lower(*arrays)
                    mesh = static.get("mesh")
                    devices = list(mesh.devices.flat) if mesh else [device or host().devices[0]]
                    name, options = self.function.__name__, self.compiler_options
                    self._programs[signature] = load_or_compile(name, lowered, devices, options)
        return self._programs[signature]

    def jit(self, **static: Any) -> Any:
        def bound(*arrays: Any) -> Any:
            return self.function(*arrays, **static)

        bound.__name__ = self.function.__name__
        # With every argument kept, the program's text says all that the cache needs to know.
        return jax.jit(bound, keep_unused=True)


def in_turn(function: Callable[..., Any]) -> Callable[..., Any]:
    """A factorisation that, under `vmap`, takes a CPU's matrices one at a time.

    Given a batch, the LAPACK calls of jax 0.10 wait on the thread pool that they run in, and
    several at a time can hang it.
    """
    return partial(jax.lax.platform_dependent, cpu=sequential_vmap(function), default=function)


@contextmanager
def settings(device: Any = None) -> Iterator[None]:
    """JAX as our code needs it, in this thread only. Every use of JAX belongs in here."""
    with (
        _running(),
        jax.default_device(device or host().devices[0]),
        jax.default_matmul_precision("highest"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.threefry_partitionable(True),
    ):
        yield


@contextmanager
def _running() -> Iterator[None]:
    """Those of the `settings` that a program still feels once it is compiled."""
    _claim_jax()
    with (
        jax.enable_x64(True),
        jax.disable_jit(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.transfer_guard("allow"),
    ):
        yield


def _claim_jax() -> None:
    """Note that JAX is about to start in this process, or refuse if it did in a parent."""
    global _process_with_jax
    if is_forked():
        raise RegressaxError(
            "This process was forked from one that had already used JAX, whose threads do not "
            "survive a fork. Start workers with spawn instead: "
            "multiprocessing.get_context('spawn').Pool(), or that context as the `mp_context` of "
            "a ProcessPoolExecutor."
        )
    _process_with_jax = os.getpid()


def is_forked() -> bool:
    """Whether JAX was started in a parent process, and so would hang in this one."""
    return _process_with_jax not in (None, os.getpid())


@dataclass(frozen=True)
class Hardware:
    """Where kernels run, and in which precision. It holds names, so it can go to a worker.

    With no platform named it is the CPU, since JAX claims most of a GPU's memory for the first
    array that is put there.
    """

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

    def suited_to(self, cells: float) -> "Hardware":
        """The GPUs, if none was named, JAX prefers them, and a batch has enough numbers.

        A TPU is only used by name, as it gives fewer digits.
        """
        if self.platform is None and cells >= _WORTH_A_GPU and _default_platform() == "gpu":
            return replace(self, platform="gpu")
        return self

    @property
    def devices(self) -> list[Any]:
        platform = self.platform or host().platform
        _default_platform()
        try:
            local = jax.local_devices(backend=platform)
        except RuntimeError as error:
            raise RegressaxError(
                f"JAX has no {platform!r} device here. Install regressax with its cuda or tpu "
                "extra, or leave `device` out."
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


def _default_platform() -> str:
    """Start JAX, which starts every platform that it may use, and fails if any of them does."""
    _claim_jax()
    try:
        return str(jax.default_backend())
    except (RuntimeError, AssertionError) as error:  # the second, if it finds no platform at all
        raise RegressaxError(
            f"JAX could not start: {error}\nTo leave accelerators out, set the environment "
            "variable JAX_PLATFORMS=cpu before Python starts."
        ) from error


def host() -> Hardware:
    """Where float64 work runs: the CPU or, if the user has barred JAX from that, a GPU."""
    allowed = jax.config.values["jax_platforms"] or "cpu"
    if "cpu" in allowed:
        return Hardware("cpu")
    if allowed.startswith("tpu"):
        raise RegressaxError(
            f"JAX_PLATFORMS={allowed} leaves out the CPU, and this needs float64, which a TPU "
            f"lacks. Set JAX_PLATFORMS=cpu, or {allowed},cpu for both."
        )
    return Hardware()


def resolve_seed(seed: int | None) -> int:
    """The seed given, or a fresh one that the result can then report."""
    return secrets.randbits(31) if seed is None else check_count("seed", seed, 0, 2**64 - 1)


def key_data(seed: int, stream: int = 0) -> NDArray[np.uint32]:
    """A seed as an array that a kernel can take. `as_key` turns it into a key there."""
    return np.random.SeedSequence(seed, spawn_key=[stream]).generate_state(2).astype(np.uint32)


def as_key(data: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")
