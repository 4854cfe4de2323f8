"""How often tests reject a true null at the 5% level, with few clusters of unequal size."""

import numpy as np
import pandas as pd

import regressax as rx

MOST = 0.08


def null_data(rng: np.random.Generator, clusters: int) -> dict:
    """Clusters of 4 to 40 rows. `arm` is constant within each, and nothing affects `y`."""
    sizes = rng.permutation(np.geomspace(4, 40, clusters).round().astype(int))
    cluster = np.repeat(np.arange(clusters), sizes)
    x = rng.normal(size=clusters)[cluster] + rng.normal(size=len(cluster))
    level, slope = rng.normal(size=(2, clusters))[:, cluster]
    y = level + 0.3 * slope * x + rng.normal(size=len(cluster))
    return {"y": y, "x": x, "arm": cluster % 2, "cluster": cluster}


def rejections(clusters: int, data_sets: int, resamples: int = 1000) -> pd.DataFrame:
    """By method and coefficient, the share of 95% intervals that miss zero."""
    rng, misses = np.random.default_rng(clusters), []
    for seed in range(data_sets):
        fit = rx.lm("y ~ arm + x", null_data(rng, clusters), cluster="cluster")
        tables = {"default test": fit.tidy()}
        for kind in ("wild", "cluster"):
            tables[f"{kind} bootstrap"] = fit.bootstrap(resamples, kind, seed=seed).tidy()
        misses.append([~((t.lower <= 0) & (t.upper >= 0)).iloc[1:] for t in tables.values()])
    return pd.DataFrame(np.mean(misses, axis=0), list(tables), ["arm", "x"])


def check() -> list[str]:
    table = pd.concat({f"{count} clusters": rejections(count, 2000) for count in (6, 10, 20)})
    print(f"\nType I error at the 5% level, over 2,000 data sets each\n{table.round(3)}")
    return [f"A clustered test rejects over {MOST:.0%}."] if table.max(axis=None) > MOST else []
