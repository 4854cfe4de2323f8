"""How a distribution is kept."""

from typing import Any

Description = dict[str, dict[str, Any]]
"""A NumPyro class and its arguments: `{"Normal": {"loc": 0.0, "scale": 1.0}}`.

That is both JSON and a pytree whose only leaves are numbers, so it saves without a pickle, and
new numbers compile nothing.
"""
