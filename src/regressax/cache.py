"""Compiled programs, kept on disk between processes.

JAX's own cache is set for a whole process, so it would also take in the caller's programs. This
one is only ever an economy: whatever goes wrong with it costs a compilation, and nothing else.
"""

import hashlib
import os
import re
import stat
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jaxlib.version
import numpy as np
import platformdirs
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.stages import Compiled, Lowered
from jaxlib import xla_client

from regressax.errors import warn

MAX_BYTES = 256 * 2**20
_OFF = ("off", "no", "false", "none", "0")
# An entry, or the draft of one. Nothing else in the folder is ever deleted.
_ENTRY = re.compile(r"jit_.*-[0-9a-f]{64}-cache.*")
_SEAL_BYTES = hashlib.sha256().digest_size


def load_or_compile(
    name: str, lowered: Lowered, devices: Sequence[Any], options: dict[str, Any]
) -> Compiled:
    """`options` are the compiler's."""
    entry = _entry(name, lowered, devices, options)
    if entry:
        with suppress(Exception):  # an entry that is absent or unusable is written afresh
            return deserialize_and_load(
                _read(entry), lowered.in_tree, lowered.out_tree, devices[0].client, devices
            )
    program = lowered.compile(options)
    if entry:
        with suppress(Exception):  # the disk is full, or the program calls back into Python
            _write(entry, serialize(program)[0])
            _trim(entry.parent)
    return program


def _entry(name: str, lowered: Lowered, devices: Sequence[Any], options: object) -> Path | None:
    try:
        folder = _open_folder()
        return folder and folder / f"jit_{name}-{_identify(lowered, devices, options)}-cache"
    except OSError:
        return None
    except (AttributeError, jax.errors.JaxRuntimeError) as error:
        warn(
            f"Compiled programs cannot be kept with jax {jax.__version__} here ({error}), so each "
            "process compiles its own. Upgrade regressax, or set REGRESSAX_CACHE=off."
        )
        return None


def _open_folder() -> Path | None:
    """None if the cache is off, or the user has set up JAX's own."""
    setting = os.environ.get("REGRESSAX_CACHE", "").strip()
    config = jax.config.values
    if (
        setting.casefold() in _OFF
        or config["jax_compilation_cache_dir"]
        or not config["jax_enable_compilation_cache"]
    ):
        return None
    folder = Path(os.path.expanduser(setting or platformdirs.user_cache_dir("regressax")))
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    is_open = folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    # A folder with other uses keeps its permissions. `_read` checks each entry in any case.
    if is_open and all(_ENTRY.fullmatch(path.name) for path in folder.iterdir()):
        folder.chmod(stat.S_IRWXU)
    return folder


def _identify(lowered: Lowered, devices: Sequence[Any], options: object) -> str:
    """A hash of the program, the compiler and the machine. A cluster may share one folder."""
    # JAX leaves large constants out of the text, and has no public name for them.
    constants = lowered._lowering.const_args
    facts = (
        lowered.as_text(),
        [np.asarray(constant).tobytes() for constant in constants],
        options,
        jax.__version__,
        jaxlib.version.__version__,
        [os.environ.get(flags) for flags in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")],
        [(device.id, device.device_kind, device.client.platform_version) for device in devices],
        # As in JAX's own key. For a CPU it covers the model, and each feature that XLA may use.
        xla_client.get_topology_for_devices(list(devices)).fingerprint(),
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _seal(entry: Path, packed: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + packed).digest()


def _read(entry: Path) -> bytes:
    """JAX runs what an entry holds, so it must be whole, and nobody else's to write."""
    with entry.open("rb") as file:
        status = os.fstat(file.fileno())
        if os.name == "posix" and (
            status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        ):
            raise PermissionError(f"{entry} is not private")
        seal, packed = file.read(_SEAL_BYTES), file.read()
    if seal != _seal(entry, packed):
        raise ValueError(f"{entry} is damaged")
    with suppress(OSError):
        entry.touch()  # `_trim` goes by the time of last use
    return zlib.decompress(packed)


def _write(entry: Path, program: bytes) -> None:
    packed = zlib.compress(program, level=1)
    descriptor, draft = tempfile.mkstemp(dir=entry.parent, prefix=entry.name)
    try:
        with open(descriptor, "wb") as file:
            file.write(_seal(entry, packed) + packed)
        os.replace(draft, entry)
    finally:
        Path(draft).unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Keep the most recently used entries that fit in `MAX_BYTES`."""
    entries = {path: path.stat() for path in folder.iterdir() if _ENTRY.fullmatch(path.name)}
    total = 0
    for path in sorted(entries, key=lambda path: entries[path].st_mtime, reverse=True):
        total += entries[path].st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
