"""How often tests reject a true null at the 5% level, at the sample sizes that people have."""

import warnings

import pandas as pd

from . import levels_clusters, levels_families, levels_meta


def run(_: object) -> None:
    warnings.simplefilter("ignore")
    with pd.option_context("display.width", 120, "display.max_rows", None):
        failures = [*levels_clusters.check(), *levels_families.check(), *levels_meta.check()]
    if failures:
        raise SystemExit("\n".join(failures))
