"""Save and load every kind of fit. Each kind has a line in the table, and a file."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from regressax.designs.matrix import Design
from regressax.errors import warn
from regressax.inference.fitted import Fitted
from regressax.spec import Spec

from . import estimated, netcdf, posterior
from .calls import dump_spec, load_spec
from .designs import dump_design, load_design
from .migrate import upgraded
from .netcdf import Contents, PathLike


class _Kind(NamedTuple):
    dump: Callable[[Any], Contents]
    load: Callable[[Design, Contents], Fitted]


_KINDS = {
    **dict.fromkeys(["lm", "lmer", "glm", "glmer"], _Kind(estimated.dump, estimated.load)),
    "gam": _Kind(estimated.dump_smoothed, estimated.load_smoothed),
    "aov": _Kind(estimated.dump_repeated, estimated.load_repeated),
    "brm": _Kind(posterior.dump, posterior.load),
}


def save(spec: Spec, model: Fitted, path: PathLike) -> None:
    record, arrays, tree = _KINDS[spec.function].dump(model)
    shared = {"call": dump_spec(spec), "design": dump_design(model.design, arrays)}
    netcdf.write(path, Contents(record | shared, arrays, tree))


def load(path: PathLike) -> tuple[Spec, Fitted]:
    contents = upgraded(*netcdf.read(path))
    spec = load_spec(contents.record["call"])
    design = load_design(contents.record["design"], contents.arrays)
    return spec, _KINDS[spec.function].load(design, contents)


def supersede(spec: Spec, model: Fitted, path: PathLike) -> None:
    """Save over a cached fit, but keep a copy of one that the present release could not remake.

    That is one from another release, or one that differs though its call and rows are the same.
    """
    file = netcdf.as_path(path)
    if file.is_file() and file.stat().st_size:
        contents = upgraded(*netcdf.read(file))
        call, design = contents.record["call"], contents.record["design"]
        is_repeat = call == dump_spec(spec) and design["fingerprint"] == model.design.fingerprint
        if is_repeat or contents.tree.attrs.get("release") != netcdf.release():
            copy = _keep_copy(file)
            warn(
                f"{file.name} held draws from another version of regressax, whose defaults may "
                f"differ, so the model was sampled again. They are kept in {copy}, for rx.load."
            )
    save(spec, model, file)


def _keep_copy(file: Path) -> Path:
    names = (file.with_stem(f"{file.stem}.old{n if n > 1 else ''}") for n in count(1))
    copy = next(name for name in names if not name.exists())
    netcdf.replace_file(copy, file.read_bytes())
    return copy
