"""Effect sizes from F and its degrees of freedom, which any fit has.

    partial eta squared = F df / (F df + error df),    Cohen's f = sqrt(F df / error df),
    partial omega squared = (F - 1) df / (F df + error df + 1).

The interval is that of the noncentrality of F (Steiger, 2004).
"""

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array


def effect_sizes(f: Array, df: Array, error_df: Array, level: float) -> pd.DataFrame:
    def end(share_below: float) -> Array:
        is_positive = special.fdtr(df, error_df, f) > share_below
        noncentrality = np.where(is_positive, special.ncfdtrinc(df, error_df, share_below, f), 0)
        return np.where(np.isnan(f), np.nan, noncentrality / (noncentrality + error_df))

    return pd.DataFrame(
        {
            "partial_eta_sq": f * df / (f * df + error_df),
            "lower": end((1 + level) / 2),
            "upper": end((1 - level) / 2),
            "partial_omega_sq": (f - 1) * df / (f * df + error_df + 1),
            "cohens_f": np.sqrt(f * df / error_df),
        }
    )
