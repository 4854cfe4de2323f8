"""Run a kernel over many items, in blocks of bounded size that are spread over the devices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from regressax.arrays import Array
from regressax.errors import check_count
from regressax.runtime import Hardware, Kernel, settings
from regressax.threads import in_threads

MAX_REFITS = 10**7

# Numbers in one device's block: what a CPU's cache holds, and what keeps an accelerator busy.
_CPU_CELLS = 2**19
_ACCELERATOR_CELLS = 2**26
_MOST_CPU_CELLS = 2**24
# Iterating fits all wait for the slowest in their block.
_CPU_LOCKSTEP = 64
# For its numbers, an iterating fit takes about 30 times as long as a resample on a CPU, but a GPU
# takes 7 times as long to compile it.
_COST_OF_ITERATING = 4
_BATCH, _WHOLE = PartitionSpec("batch"), PartitionSpec()


@Kernel
def spread(
    batched: Any, shared: Any, *, function: Callable[..., Any], mesh: Mesh, **static: Any
) -> Any:
    each = partial(function, **static)
    mapped = jax.shard_map(
        each, mesh=mesh, in_specs=(_BATCH, _WHOLE), out_specs=_BATCH, check_vma=False
    )
    return mapped(batched, shared)


def _cpu_cells(shared: Any) -> int:
    """Each block works through all that is shared. If that is large, many items split the cost."""
    size = sum(np.size(array) for array in jax.tree.leaves(shared))
    return int(np.clip(4 * size, _CPU_CELLS, _MOST_CPU_CELLS))


@dataclass(frozen=True)
class Batches:
    hardware: Hardware
    block_size: int | None = None

    @classmethod
    def choose(
        cls, device: Any = None, precision: str | None = None, block_size: int | None = None
    ) -> "Batches":
        size = None if block_size is None else check_count("block_size", block_size)
        return cls(Hardware.choose(device, precision), size)

    def settled(self, count: int, cells: int) -> "Batches":
        """For iterating fits: devices and a block size that many runs share, to compile once."""
        hardware = self.hardware.suited_to(_COST_OF_ITERATING * count * cells)
        devices = hardware.devices
        if devices[0].platform == "cpu":
            each = min(_CPU_CELLS // cells, _CPU_LOCKSTEP)
        else:
            each = min(_ACCELERATOR_CELLS // cells, count)
        size = 2 ** max(each.bit_length() - 1, 0) * len(devices)
        return Batches(replace(hardware, platform=devices[0].platform), self.block_size or size)

    def run(
        self,
        doing: str,
        function: Callable[..., Any],
        shared: Any,
        *,
        count: int,
        cells: int,
        load: Callable[[Array], tuple[Any, Callable[[Any], Any]]] | None = None,
        **static: Any,
    ) -> Any:
        """`function(batched, shared, **static)` for items 0 to `count`, of about `cells` each.

        `batched` is the items' numbers, or else what `load` gives for them along with a function
        to finish their results. The last block is filled up by repeating its last item.
        """
        # Loading items and sending them to a GPU takes longer than solving them on the CPU.
        hardware = self.hardware if load else self.hardware.suited_to(count * cells)
        devices, dtype = hardware.devices, hardware.dtype
        budget = _cpu_cells(shared) if devices[0].platform == "cpu" else _ACCELERATOR_CELLS
        each = -(-(self.block_size or count) // len(devices))
        if not self.block_size:
            each = min(
                2 ** (each - 1).bit_length(), 2 ** max((budget // cells).bit_length() - 1, 0)
            )
        size, mesh = each * len(devices), Mesh(np.array(devices), ("batch",))

        def cast(arrays: Any) -> Any:
            return jax.tree.map(
                lambda a: a.astype(dtype, copy=False) if a.dtype.kind == "f" else a, arrays
            )

        with settings():
            whole = jax.device_put(cast(shared), NamedSharding(mesh, _WHOLE))

        def block(start: int) -> Any:
            items = np.minimum(
                np.arange(start, start + size, dtype=np.uint32), np.uint32(count - 1)
            )
            batched, finish = load(items) if load else (items, lambda results: results)
            results = spread(cast(batched), whole, function=function, mesh=mesh, **static)
            return jax.tree.map(
                lambda a: a[: count - start], finish(jax.tree.map(np.asarray, results))
            )

        blocks = in_threads(block, range(0, count, size), doing)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)
