"""How often tests reject a true null at the 5% level, at the sample sizes that people have."""

import warnings

import pandas as pd

from . import levels_clusters, levels_families, levels_meta, levels_smooths


def run(_: object) -> None:
    warnings.simplefilter("ignore")
    with pd.option_context("display.width", 120, "display.max_rows", None):
        parts = levels_clusters, levels_families, levels_meta, levels_smooths
        failures = [failure for part in parts for failure in part.check()]
    if failures:
        raise SystemExit("\n".join(failures))
