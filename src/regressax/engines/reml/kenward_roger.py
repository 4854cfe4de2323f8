"""The covariance of Kenward and Roger (1997), which allows for the variances being estimated.

The rows' covariance V is linear in parameters a, with derivatives V_a. In coordinates where the
coefficients' plain covariance is the identity, and with P the projection of REML,

    F_a = X'V^-1 V_a V^-1 X,    Q_ab = X'V^-1 V_a V^-1 V_b V^-1 X,    W^-1 = tr(P V_a P V_b) / 2,
    adjusted covariance = I + 2 sum of W_ab (Q_ab - F_a F_b).

The result is the same in any basis of the V_a. Ours is Z E_a Z' for changes E_a in the effects'
covariance, and V itself, which adds nothing to the sum. So every term is a form in the H and Q of
`criterion.py`, and no matrix has a row for each row of the data.
"""

import numpy as np

from regressax.arrays import Array
from regressax.engines.penalised.covariance import each_change, free_entries
from regressax.engines.penalised.system import PenalisedSystem, eliminate
from regressax.engines.penalised.traces import summed_precisions

from .criterion import change_forms
from .fit import RemlFit

_NUDGE = 1e-5


def kenward_roger(fit: RemlFit) -> tuple[Array, Array, Array]:
    """The adjusted covariance, the derivatives of the plain one, and W."""
    layout, system, fixed = fit.problem.layout, fit.state.system, fit.state.scores[:, :-1]
    covariance, (rows, columns) = fit.state.covariance, free_entries(layout.blocks)
    axes = covariance.axes * np.hypot(covariance.lengths, covariance.errors)
    vectors = (axes[:, rows] + axes[:, columns]).T / 2
    changes = vectors[:, :, None] * vectors[:, None, :]

    forms = change_forms(layout, changes, fixed)
    moved, flat = each_change(layout, changes, fixed), forms.reshape(len(forms), -1)
    among = _traces(system, vectors) - 2 * system.precision_form(moved) + flat @ flat.T
    with_v = np.tensordot(changes, summed_precisions(system)) - np.trace(forms, axis1=1, axis2=2)
    information = np.block([[among, with_v[:, None]], [with_v, fit.problem.df]]) / 2
    values, directions = np.linalg.eigh(information)
    w_root = directions / np.sqrt(np.where(values > 1e-7, values, np.inf))

    combined = np.tensordot(w_root[:-1].T, forms, 1)
    in_q = system.precision_form((moved @ w_root[:-1]).swapaxes(1, 2))
    identity, root = np.eye(fixed.shape[1]), fit.estimates.root
    adjusted = identity + 2 * (in_q - (combined @ combined).sum(axis=0))
    slopes = root @ np.concatenate([forms, identity[None]]) @ root.T
    return root @ adjusted @ root.T, slopes, w_root @ w_root.T


def _traces(system: PenalisedSystem, vectors: Array) -> Array:
    """tr(E_a Q E_b Q) for E = v v': minus the slope of tr(E_a Q) along E_b.

    The differences are one-sided, as a singular covariance has no other side.
    """

    def traces_at(vector: Array, size: float) -> Array:
        own = vector[:, None] * np.sqrt(size)
        root = np.zeros_like(system.root)
        for span in (segment.columns for segment in system.layout.segments):
            wider = np.hstack([system.root[span, span], own[span]])
            root[span, span] = np.linalg.qr(wider.T).R.T
        precisions = summed_precisions(eliminate(system.layout, system.gram, root))
        return np.einsum("aq,qr,ar->a", vectors, precisions, vectors)

    here = traces_at(vectors[0], 0)
    slopes = [3 * here - 4 * traces_at(v, _NUDGE) + traces_at(v, 2 * _NUDGE) for v in vectors]
    return (np.array(slopes) + np.transpose(slopes)) / (4 * _NUDGE)
