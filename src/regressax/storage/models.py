"""Save and load every kind of fit. Each kind has a line in the table, and a file."""

from collections.abc import Callable
from typing import Any, NamedTuple

from regressax.designs.matrix import Design
from regressax.inference.fitted import Fitted
from regressax.spec import Spec

from . import estimated, netcdf, posterior
from .calls import dump_spec, load_spec
from .migrate import upgraded
from .netcdf import Contents, PathLike
from .rows import dump_design, load_design


class _Kind(NamedTuple):
    dump: Callable[[Any], Contents]
    load: Callable[[Design, Contents], Fitted]


_KINDS = {
    "lm": _Kind(estimated.dump_linear, estimated.load_linear),
    "lmer": _Kind(estimated.dump_mixed, estimated.load_mixed),
    "glm": _Kind(estimated.dump_generalised, estimated.load_generalised),
    "glmer": _Kind(estimated.dump_generalised_mixed, estimated.load_generalised_mixed),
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
