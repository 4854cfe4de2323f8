"""Simulated data of the shapes that psycholinguists have, and the models that they fit."""

import numpy as np
import pandas as pd

MAXIMAL = "a * b + (a * b | subj) + (a * b | item)"
SLOPE = "a * b + (a | subj) + (a | item)"
READING = "freq + length + surprisal + (freq + length + surprisal | subj) + (1 | item)"


def _effects(rng, levels, sds, correlation=0.2):
    matrix = np.full((len(sds), len(sds)), correlation) + (1 - correlation) * np.eye(len(sds))
    return rng.normal(size=(levels, len(sds))) @ np.linalg.cholesky(matrix).T * sds


def experiment(subjects=40, items=32, seed=1):
    """A 2 x 2 Latin square, with every effect varying by subject and by item."""
    rng = np.random.default_rng(seed)
    s, i = np.divmod(np.arange(subjects * items), items)
    cell, n = (s + i) % 4, len(s)
    a, b = cell // 2 - 0.5, cell % 2 - 0.5
    own = (
        _effects(rng, subjects, [0.8, 0.4, 0.3, 0.2])[s]
        + _effects(rng, items, [0.5, 0.3, 0.2, 0.2])[i]
    )
    eta = (np.c_[np.ones(n), a, b, a * b] * (np.array([0, 0.5, 0.3, 0.2]) + own)).sum(axis=1)
    return pd.DataFrame(
        {
            "subj": s,
            "item": i,
            "a": a,
            "b": b,
            "correct": (rng.logistic(size=n) < 1 + eta).astype(int),
            "count": rng.negative_binomial(3, 3 / (3 + np.exp(0.7 + 0.5 * eta))),
            "rating": 1 + np.searchsorted(np.arange(-2.5, 3), eta + rng.logistic(size=n)),
            "rt": np.exp(6 + 0.2 * eta + 0.3 * np.exp(0.2 * a) * rng.standard_t(8, n)),
        }
    )


def reading(readers=60, words=2000, seed=2):
    """Eye movements on natural text: each reader has a row for 85% of the words."""
    rng = np.random.default_rng(seed)
    s, w = np.divmod(np.flatnonzero(rng.random(readers * words) < 0.85), words)
    traits, n = rng.normal(size=(words, 3)), len(s)
    traits[:, 1] = -0.6 * traits[:, 0] + 0.8 * traits[:, 1]
    x = np.c_[np.ones(n), traits[w]]
    eta = (x * ([0, -0.3, 0.4, 0.2] + _effects(rng, readers, [0.6, 0.1, 0.15, 0.08])[s])).sum(
        axis=1
    )
    eta += rng.normal(0, 0.5, words)[w]
    return pd.DataFrame(
        {
            "subj": s,
            "item": w,
            "freq": x[:, 1],
            "length": x[:, 2],
            "surprisal": x[:, 3],
            "skipped": (rng.logistic(size=n) < eta - 0.5).astype(int),
            "rt": np.exp(5.4 + 0.15 * eta + rng.normal(0, 0.35, n)),
        }
    )


def tracks(speakers=40, words=20, repeats=1, points=11, seed=1, bump=70):
    """Formant tracks with a curve for each speaker and word, and errors with an AR(1) of 0.6.

    The young speakers' F2 is higher by a `bump`, two thirds of the way through.
    """
    rng = np.random.default_rng(seed)
    time, token = np.linspace(0, 1, points), np.arange(speakers * words * repeats)
    speaker, word = token // (words * repeats), token // repeats % words
    shapes = [np.ones(points), 2 * time - 1, *(np.sin(k * np.pi * time) for k in (1, 2, 3))]
    own = rng.normal(0, [60, 20, 20, 12, 6], (speakers, 5))[speaker]
    own += rng.normal(0, [30, 12, 10, 6, 3], (words, 5))[word]
    errors = rng.normal(size=(len(token), points))
    for j in range(1, points):
        errors[:, j] = 0.6 * errors[:, j - 1] + 0.8 * errors[:, j]
    raised = np.outer(speaker % 2, bump * np.exp(-(((time - 0.65) / 0.15) ** 2)))
    f2 = 1500 + 250 / (1 + np.exp(5 - 10 * time)) + raised + own @ shapes + 30 * errors
    labels = {
        "speaker": speaker.astype(str),
        "word": word.astype(str),
        "token": token,
        "group": np.where(speaker % 2, "young", "old"),
    }
    rows = {name: np.repeat(values, points) for name, values in labels.items()}
    return pd.DataFrame(rows | {"time": np.tile(time, len(token)), "f2": f2.ravel()})
