"""One netCDF file: written whole or not at all, and checked before it is believed."""

import hashlib
import importlib.metadata
import json
import os
import shutil
import stat
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError

VERSION = 3
_GROUP = "regressax"
_CHECKED = (_GROUP, "posterior", "sample_stats")

PathLike = str | os.PathLike[str]


class Contents(NamedTuple):
    record: dict[str, Any]
    """Whatever JSON can hold."""
    arrays: dict[str, Array]
    tree: Any = None
    """A DataTree of ArviZ's groups, which stand beside ours in the file."""


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise RegressaxError(f"Expected the path of a file, not {path!r}.")
    return Path(path).expanduser().resolve()


def release() -> str:
    return importlib.metadata.version("regressax")


def write(path: PathLike, contents: Contents) -> None:
    import xarray as xr

    record, arrays, tree = contents
    tree = xr.DataTree() if tree is None else tree
    arrays = {
        "record": np.frombuffer(json.dumps(record, default=np.generic.item).encode(), np.uint8),
        **arrays,
    }
    tree[_GROUP] = xr.Dataset(
        {n: ([f"{n}.{i}" for i in range(a.ndim)], a) for n, a in arrays.items()}
    )
    tree.attrs = {
        "format": _GROUP,
        "format_version": VERSION,
        "release": release(),
        "sha256": _checksum(tree),
    }
    # HDF5 crashes the process when a write fails, so it only ever writes to memory.
    replace_file(path, tree.to_netcdf(engine="h5netcdf"))


def replace_file(path: PathLike, image: bytes | memoryview) -> None:
    """Write a file whole, or else leave any earlier one as it was."""
    target = as_path(path)
    try:
        _require_replaceable(target)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".regressax-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.write(image)
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise RegressaxError(
            f"Cannot write {path}: {error.strerror or error}. Check that the folder exists, is "
            "writable and has room. Any earlier file is as it was."
        ) from error


def _require_replaceable(target: Path) -> None:
    """A rename asks only the folder's permission, and would replace anything."""
    if not target.exists():
        return
    if not target.is_file():
        raise RegressaxError(f"Cannot write {target}: it is a folder or a device. Name a file.")
    anyone_writes = target.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    if not (anyone_writes and os.access(target, os.W_OK)):
        raise RegressaxError(
            f"Cannot write {target}: it is write-protected, and was left as it is. Save under "
            "another name, or change its permissions."
        )


def _require_readable(path: PathLike) -> None:
    """HDF5's own error would not tell these causes from damage."""
    source = as_path(path)
    try:
        if not source.is_file():
            raise RegressaxError(f"There is no file {path}. Check the path.")
        source.open("rb").close()
    except OSError as error:
        raise RegressaxError(
            f"Cannot read {path}: {error.strerror}. Check the permissions of it and its folder."
        ) from error


def read(path: PathLike) -> tuple[int, Contents]:
    """The format version of a file, and what it holds."""
    import xarray as xr

    _require_readable(path)
    foreign = f"{path} is damaged, or is not a fit that regressax saved"
    try:
        with xr.open_datatree(as_path(path), engine="h5netcdf", phony_dims="access") as tree:
            ours = tree.attrs.get("format") == _GROUP
            version = int(tree.attrs["format_version"]) if ours else 0
            whole = 1 <= version <= VERSION and _checksum(tree.load()) == tree.attrs["sha256"]
    except Exception as error:  # HDF5 reports a broken file in many ways
        raise RegressaxError(f"{foreign} ({error}). Use another file, or fit it again.") from error
    if version > VERSION:
        raise RegressaxError(
            f"{path} was saved by a newer regressax, in format version {version}; this one reads "
            f"up to {VERSION}. Upgrade regressax."
        )
    if not whole:
        raise RegressaxError(f"{foreign}. Use another file, or fit it again.")
    arrays = {str(name): variable.to_numpy() for name, variable in tree[_GROUP].data_vars.items()}
    return version, Contents(json.loads(arrays.pop("record").tobytes()), arrays, tree)


def _checksum(tree: Any) -> str:
    digest = hashlib.sha256()
    for group in (name for name in _CHECKED if name in tree.children):
        for name in sorted(tree[group].data_vars):
            values = tree[group][name].to_numpy()
            digest.update(f"{group}/{name}{values.shape}".encode())
            digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
