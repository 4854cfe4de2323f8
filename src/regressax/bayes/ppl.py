"""NumPyro's distributions, in working order whatever was imported before them.

ArviZ leaves a lazy stand-in for `numpyro` in `sys.modules`. If the next import names a subpackage,
as `import numpyro.distributions` does, Python runs that subpackage twice, and keeps a copy that
lacks its own submodules as attributes. NumPyro then fails on `numpyro.distributions.distribution`.

Such an import may be the user's, so it cannot be prevented. It is put right here instead.
"""

import sys

import numpyro
import numpyro.distributions as dist

__all__ = ["dist", "numpyro"]


def _reattach_submodules() -> None:
    for name, module in sys.modules.copy().items():
        if name.startswith("numpyro."):
            package, _, attribute = name.rpartition(".")
            vars(sys.modules[package]).setdefault(attribute, module)


_reattach_submodules()
