"""Just enough of a formula reader to hand the engines their arrays."""

import functools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.mixed.rows import Factor, Rows


class Model(NamedTuple):
    rows: Rows
    factors: list
    r: np.ndarray
    """The raw fixed columns are rows.x.T @ r."""
    names: dict
    """Each grouping factor's columns."""

    def sweep(self, size=10**9):
        def run(summarise, merge):
            starts = range(0, len(self.rows.y) + size, size)  # The last block is empty.
            parts = (some_rows(self.rows, slice(start, start + size)) for start in starts)
            return functools.reduce(merge, map(summarise, parts))

        return run

    @property
    def to_raw(self):
        return np.linalg.inv(self.r)

    def varcorr(self, groups):
        """Under brms's names."""
        table = {}
        for (group, names), covariance in zip(self.names.items(), groups.covariances, strict=True):
            sds = np.sqrt(covariance.diagonal())
            for i, name in enumerate(names):
                table[f"sd_{group}__{name}"] = sds[i]
                for j in range(i):
                    scale = sds[i] * sds[j] or np.nan
                    table[f"cor_{group}__{names[j]}__{name}"] = covariance[i, j] / scale
        return table


def some_rows(rows, part):
    weights = None if rows.weights is None else rows.weights[part]
    codes, z = [c[part] for c in rows.codes], [z[:, part] for z in rows.z]
    return Rows(rows.x[:, part], rows.y[part], weights, codes, z)


def _columns(text, data):
    """Sums of numeric columns only."""
    names = [name.strip() for name in text.split("+") if name.strip()]
    found = {} if "0" in names else {"Intercept": np.ones(len(data))}
    return found | {name: data[name].to_numpy(float) for name in names if name not in "01"}


def model(formula, data, weights=None):
    data = pd.DataFrame(data)
    response, right = formula.split("~")
    names, columns, blocks = {}, {}, {}
    for text, bar, group in re.findall(r"\(([^|]*)(\|+) (\w+)\)", right):
        found = _columns(text, data)
        names.setdefault(group, []).extend(found)
        columns.setdefault(group, []).extend(found.values())
        blocks.setdefault(group, []).extend([len(found)] if bar == "|" else [1] * len(found))
    codes = [pd.factorize(data[group], sort=True)[0] for group in names]
    factors = [Factor(c.max() + 1, tuple(b)) for c, b in zip(codes, blocks.values(), strict=True)]
    x = np.reshape(list(_columns(re.sub(r"\(.*\)", "", right), data).values()), (-1, len(data)))
    weights = None if weights is None else data[weights].to_numpy(float)
    root = 1 if weights is None else np.sqrt(weights)
    q, r = np.linalg.qr((x * root).T)
    y, z = data[response.strip()].to_numpy(float), [np.array(z) for z in columns.values()]
    return Model(Rows(np.ascontiguousarray(q.T / root), y, weights, codes, z), factors, r, names)


def criterion_of(model, fit, reml=True):
    """In the raw fixed columns, as lme4 has it."""
    return fit.criterion + (2 * np.log(np.abs(model.r.diagonal())).sum() if reml else 0)


def whole_z(model):
    """Z in the raw columns: a column for each factor, level and column, in that order."""
    parts = zip(model.factors, model.rows.codes, model.rows.z, strict=True)
    wide = [np.eye(f.levels)[codes][:, :, None] * z.T[:, None, :] for f, codes, z in parts]
    return np.hstack([part.reshape(len(part), -1) for part in wide])
