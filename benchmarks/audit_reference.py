"""The posterior of a small grouped model by importance sampling, with no code of regressax's.

The group effects are integrated out: exactly for a Gaussian response, and otherwise by adaptive
Gauss-Hermite quadrature for each group. That leaves at most six parameters. The proposal is a
mixture of Student distributions. Its parts start at every combination of "at the prior" and "at the
truth", climb from there, and are then fitted to the weighted draws (Cappe et al., 2008).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

DF = 4


@dataclass(frozen=True)
class Reference:
    """Its coordinates are the centred intercept, the slope, the sds' logs, and the others'."""

    data: pd.DataFrame
    family: str
    terms: str
    priors: dict[str, Any]
    """For each coordinate but the correlation, whose prior is uniform: SciPy's law, or None."""
    at_mean: bool
    """Whether the priors on `(x | g)` are at the mean of `x`, as its coordinates always are."""

    @property
    def is_correlated(self) -> bool:
        return self.terms == "(x | g)"

    def parameters(self, t: np.ndarray) -> dict[str, np.ndarray]:
        """In the formula's terms, but for the intercept, which stays centred."""
        found = {n: t[:, j] if j < 2 else np.exp(t[:, j]) for j, n in enumerate(self.priors)}
        if self.is_correlated:
            first, second, rho = found["sd_g__Intercept"], found["sd_g__x"], np.tanh(t[:, -1])
            along = rho * first - self.data.x.mean() * second
            found["sd_g__Intercept"] = np.hypot(along, first / np.cosh(t[:, -1]))
        return found

    def log_density(self, t: np.ndarray) -> np.ndarray:
        values, total = self.parameters(t), t[:, 2 : len(self.priors)].sum(axis=1)
        if self.is_correlated:
            total -= 2 * np.log(np.cosh(t[:, -1]))
            if self.at_mean:
                values["sd_g__Intercept"] = np.exp(t[:, 2])
            # In either basis the covariance has 4 (sd sd)^2 times the volume of (sd, sd, cor).
            total += 2 * (t[:, 2] - np.log(values["sd_g__Intercept"]))
        total += sum(law.logpdf(values[name]) for name, law in self.priors.items() if law)
        fit = self._gaussian(t) if self.family == "gaussian" else self._by_quadrature(t)
        return np.nan_to_num(total + fit, nan=-np.inf, neginf=-np.inf, posinf=-np.inf)

    @cached_property
    def _x(self) -> np.ndarray:
        return (self.data.x - self.data.x.mean()).to_numpy()

    def _loadings(self, t: np.ndarray) -> np.ndarray:
        """Draws by rows by standard normal effects."""
        first = np.exp(t[:, 2:3]) + 0 * self._x
        if self.terms == "(1 | g)":
            return first[..., None]
        second = np.exp(t[:, 3:4])
        if self.is_correlated:
            slopes = second * self._x
            return np.stack([first + np.tanh(t[:, -1:]) * slopes, slopes / np.cosh(t[:, -1:])], -1)
        column = self.data.x.to_numpy() if self.terms == "(x || g)" else np.ones(len(self._x))
        return np.stack([first, second * column], axis=-1)

    def _gaussian(self, t: np.ndarray) -> np.ndarray:
        """By a QR factorisation of the penalised least-squares problem."""
        log_sigma, loadings = t[:, len(self.priors) - 1], self._loadings(t)
        residuals = self.data.y.to_numpy() - t[:, :1] - t[:, 1:2] * self._x
        if "| h" in self.terms:
            members = [np.eye(self.data[name].max() + 1)[self.data[name]] for name in "gh"]
            z = np.dstack([loadings[..., [k]] * members[k] for k in range(2)])[:, None]
            residuals = residuals[:, None]
        else:
            z = loadings.reshape(len(t), self.data.g.nunique(), -1, loadings.shape[-1])
            residuals = residuals.reshape(z.shape[:3])
        size = z.shape[-1]
        rows = (
            np.concatenate([z, residuals[..., None]], -1) / np.exp(log_sigma)[:, None, None, None]
        )
        penalty = np.broadcast_to(np.eye(size, size + 1), (*z.shape[:2], size, size + 1))
        r = np.linalg.qr(np.concatenate([rows, penalty], axis=2), "r").diagonal(axis1=2, axis2=3)
        each = np.log(np.abs(r[..., :-1])).sum(axis=-1) + r[..., -1] ** 2 / 2
        return -len(self._x) * log_sigma - each.sum(axis=1)

    def _by_quadrature(self, t: np.ndarray) -> np.ndarray:
        groups, loadings = self.data.g.nunique(), self._loadings(t)
        z = loadings.reshape(len(t), groups, -1, loadings.shape[-1])
        fixed = (t[:, :1] + t[:, 1:2] * self._x).reshape(z.shape[:3])
        y, trials = (self.data[name].to_numpy().reshape(groups, -1) for name in ("y", "n"))
        is_count, size = self.family == "poisson", z.shape[-1]

        eta = np.log((y + 0.5) / (1 if is_count else trials - y + 0.5)) + 0 * fixed
        for _ in range(6):  # iteratively reweighted least squares, from the data
            mean = np.exp(eta) if is_count else trials * special.expit(eta)
            weight = mean if is_count else mean * special.expit(-eta)
            precision = z.mT @ (weight[..., None] * z) + np.eye(size)
            precision += 1e-13 * precision * np.eye(size)
            u = np.linalg.solve(precision, z.mT @ (y - mean + weight * (eta - fixed))[..., None])
            eta = eta + np.clip(fixed + (z @ u)[..., 0] - eta, -3, 3)
        root = np.linalg.inv(np.linalg.cholesky(precision)).mT

        points, weights = special.roots_hermitenorm(9 if size == 1 else 5)
        nodes = np.array(list(product(points, repeat=size))).T
        log_weights = (
            np.log(list(product(weights, repeat=size))).sum(axis=1) + (nodes**2).sum(0) / 2
        )
        u = u + root @ nodes
        eta = fixed[..., None] + z @ u
        cumulant = np.exp(eta) if is_count else trials[..., None] * np.logaddexp(0, eta)
        heights = (y[..., None] * eta - cumulant).sum(axis=2) - (u**2).sum(axis=2) / 2
        volume = np.log(root.diagonal(axis1=2, axis2=3)).sum(axis=-1)
        return (special.logsumexp(heights + log_weights, axis=-1) + volume).sum(axis=1)

    def _at(self, t: np.ndarray) -> np.ndarray:
        safe = np.hstack([t[:, :2], np.clip(t[:, 2:], -40, 40)])
        found = np.concatenate(
            [self.log_density(p) for p in np.array_split(safe, len(t) // 999 + 1)]
        )
        return np.where((safe == t).all(axis=1), found, -np.inf)

    def _climb(self, mean: np.ndarray, spread: np.ndarray, rng: np.random.Generator) -> tuple:
        """Move a normal towards the posterior by weights that are tempered to keep 30 draws."""
        root, log_mass, calm = np.diag(spread), -np.inf, 0
        for _ in range(150):
            noise = rng.normal(size=(150, len(mean)))
            ratios = self._at(mean + noise @ root.T) + (noise**2).sum(axis=1) / 2
            if np.isfinite(ratios).sum() < 30:
                return None
            log_mass = special.logsumexp(ratios) + np.linalg.slogdet(root).logabsdet
            for power in 0.6 ** np.arange(80):
                if 1 / np.sum((weights := special.softmax(power * ratios)) ** 2) > 29:
                    break
            mean = mean + root @ (weights @ noise)
            root = root @ np.linalg.cholesky(
                0.3 * np.eye(len(mean)) + 0.7 * noise.T * weights @ noise
            )
            if (calm := calm + (power > 0.3)) > 5:
                break
        return mean, root, log_mass

    @np.errstate(all="ignore")
    def draws(
        self, starts: list[tuple], rng: np.random.Generator
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The parameters and their weights, from some pairs of a point and a spread."""
        found = [part for start in starts if (part := self._climb(*start, rng))]
        found = [part for part in found if part[2] > max(part[2] for part in found) - 15]
        parts = []
        for mean, root, _ in found:  # each several times, so that the mixture can bend
            for _ in range(max(12 // len(found), 2)):
                parts.append((mean + root @ rng.normal(size=len(mean)) / 2, root))
        mean, root, _ = max(found, key=lambda part: part[2])
        for j, step in product(range(2, len(self.priors)), [1.5, 3, 4.5]):
            # With few groups an sd has a long tail, along which the coefficients spread too.
            wider = np.where(np.arange(len(mean)) < 2, np.exp(step), 1)
            parts.append((mean + step * (np.arange(len(mean)) == j), wider[:, None] * root))
        shares = np.full(len(parts), 1 / len(parts))
        for round_, count in enumerate([4000, 4000, 4000, 8000, *[30000] * 8]):
            laws = [stats.multivariate_t(shape=np.eye(len(mean)), df=DF, seed=rng)] * len(parts)
            counts = np.ceil(count * shares).astype(int) + 1
            t = np.vstack(
                [m + law.rvs(n) @ r.T for (m, r), law, n in zip(parts, laws, counts, strict=True)]
            )
            standard = [np.linalg.solve(root, (t - mean).T).T for mean, root in parts]
            volumes = [np.linalg.slogdet(root).logabsdet for _, root in parts]
            each = (
                np.array(list(map(laws[0].logpdf, standard))) + (np.log(counts) - volumes)[:, None]
            )
            weights = special.softmax(self._at(t) - special.logsumexp(each, axis=0))
            if round_ > 3 and 1 / np.sum(weights**2) > 2000:
                break
            owned = special.softmax(each, axis=0) * weights
            shares = 0.85 * owned.sum(axis=1) + 0.15 / len(parts)
            parts = list(map(_refitted, parts, standard, owned))
        return pd.DataFrame(self.parameters(t)), weights


def _refitted(part: tuple, standard: np.ndarray, weights: np.ndarray) -> tuple:
    """One step of the EM algorithm for a Student distribution, damped where the draws are few."""
    (mean, root), size = part, standard.shape[1]
    if not weights.sum() > 1e-100:
        return part
    weights = weights / weights.sum()
    trust = 1 / (1 + 20 * np.sum(weights**2))
    weights = weights * (DF + size) / (DF + (standard**2).sum(axis=1))
    shift = weights @ standard / weights.sum()
    shape = 1.2 * (standard - shift).T * weights @ (standard - shift)
    shape = trust * shape + (1 - trust) * np.eye(size)
    return mean + trust * root @ shift, root @ np.linalg.cholesky(shape)
