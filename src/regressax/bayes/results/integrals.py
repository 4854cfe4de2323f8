"""The log of an integral or a mean with its error, and arithmetic on such logs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array

_BATCHES = 40


class LogIntegral(NamedTuple):
    estimate: float
    std_error: float

    def over(self, other: "LogIntegral") -> "LogIntegral":
        """The log of the ratio of two integrals whose errors are independent."""
        error = np.hypot(self.std_error, other.std_error)
        return LogIntegral(self.estimate - other.estimate, float(error))


def log_sum(parts: Sequence[LogIntegral]) -> LogIntegral:
    estimates, errors = np.transpose(parts)
    error = np.linalg.norm(special.softmax(estimates) * errors)
    return LogIntegral(float(special.logsumexp(estimates)), float(np.nan_to_num(error, nan=np.inf)))


def log_mean(logs: Array, batches: int = _BATCHES) -> LogIntegral:
    """Over draws, from their logs. The means of batches allow for the chains' autocorrelation."""
    if not np.isfinite(top := logs.max()):
        return LogIntegral(float(top), np.inf)
    values = np.exp(logs - top)
    means = [part.mean() for part in np.array_split(values, min(batches, len(values)))]
    error = np.std(means, ddof=1) / np.sqrt(len(means)) / values.mean()
    return LogIntegral(float(top + np.log(values.mean())), float(error))
