"""The call that made a fit, as it was given."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from regressax.designs.learning.learn import Inherited

_BY_NAME = ("contrasts", "prior")


@dataclass(frozen=True, eq=False)
class Spec:
    function: str
    formula: str
    arguments: Mapping[str, Any]
    """All but the data, and where the result is to be kept."""

    @classmethod
    def of(cls, function: str, formula: str, **arguments: Any) -> "Spec":
        """With its own copy of what the caller might go on to change."""
        copies = {
            name: copy.deepcopy(arguments[name])
            for name in (*_BY_NAME, "knots")
            if name in arguments
        }
        return cls(function, formula, arguments | copies)

    def revised(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a refit. New priors are laid over the old; anything else replaces.

        A coding or prior that is kept lapses quietly if what it is for has left the model.
        """
        kept = dict(self.arguments)
        for name in _BY_NAME:
            if isinstance(kept.get(name), Mapping):
                kept[name] = {key: _inherited(value) for key, value in kept[name].items()}
        given = {k: v for k, v in changes.items() if v is not None or k not in _BY_NAME}
        if isinstance(kept.get("prior"), Mapping) and isinstance(given.get("prior"), Mapping):
            given["prior"] = {**kept["prior"], **given["prior"]}
        return kept | given

    @property
    def portable(self) -> dict[str, Any]:
        """The arguments that mean the same in another process."""
        return {name: value for name, value in self.arguments.items() if name != "device"}

    def __reduce__(self) -> tuple[Any, ...]:
        return Spec, (self.function, self.formula, self.portable)


def _inherited(value: Any) -> Inherited:
    return value if isinstance(value, Inherited) else Inherited(value)
