"""Save a fit of each kind in the installed release's format, with the numbers that it gives.

Run it once for each new format, from the repository root: python -m tests.storage.store_fits
"""

import json

import regressax as rx
from regressax.storage.netcdf import VERSION
from tests.support import FIXTURES, grouped

BRIEFLY = {"chains": 2, "draws": 400, "seed": 1}
FITS = {
    "lm": lambda d: rx.lm("log(y) ~ x + f", d, cluster="s", contrasts="sum"),
    "lmer": lambda d: rx.lmer("log(y) ~ x + f + (x | s) + (1 | item)", d, weights="w"),
    "glm": lambda d: rx.glm("k ~ x + f + offset(log(t))", d, "negbinomial", vcov="HC1"),
    "glmer": lambda d: rx.glmer("r ~ x + f + (1 | s)", d, "cumulative"),
    "glm_rating": lambda d: rx.glm("r ~ x + f", d, "cumulative", link="probit"),
    "glmer_counts": lambda d: rx.glmer("k ~ x + f + (1 | s)", d, "negbinomial"),
    "brm_sigma": lambda d: rx.brm("y ~ x + f", d, family="student", sigma="~ arm", **BRIEFLY),
}
SINCE_VERSION_3 = {
    "aov": lambda d: rx.aov("log(y) ~ arm + Error(s / f)", d),
    "glm_shape": lambda d: rx.glm("k ~ x + f", d, "negbinomial", shape="~ arm"),
    "glmer_sigma": lambda d: rx.glmer("y ~ x + f + (1 | s)", d, "gaussian", sigma="~ x + (1 | s)"),
    "gam": lambda d: rx.gam("log(y) ~ f + s(x, by = f) + s(t, s, bs = 'fs', m = 1, k = 4)", d),
    "gam_counts": lambda d: rx.gam("k ~ te(x, t, k = 3) + (1 | s)", d, "negbinomial"),
    "lmer_ar": lambda d: rx.lmer(
        "log(y) ~ x + ar(trial, s) + (1 | s)", d.assign(trial=d.groupby("s").cumcount())
    ),
    "brm_smooth": lambda d: rx.brm("y ~ s(x, k = 5) + (1 | s)", d, **BRIEFLY),
    "brm": lambda d: rx.brm("y ~ x + f", d, **BRIEFLY),
    "brm_groups": lambda d: rx.brm("y ~ x + (1 | p | s)", d, sigma="~ (1 | p | s)", **BRIEFLY),
    "brm_rating": lambda d: rx.brm("r ~ x + f", d, family="cumulative", **BRIEFLY),
}


def numbers(fit):
    """Those that a file must go on giving, whatever becomes of the defaults."""
    tables = {
        "tidy": fit.tidy(),
        "predict": fit.predict().head(8),
        "glance": fit.glance().to_frame().T,
    }
    if fit.design.recipe.groupings:
        tables |= {"varcorr": fit.varcorr(), "ranef": fit.ranef().head(4)}
    return {name: table.select_dtypes("number").to_dict("list") for name, table in tables.items()}


if __name__ == "__main__":
    for name, make in (FITS | SINCE_VERSION_3 if VERSION >= 3 else FITS).items():
        if not (path := FIXTURES / f"version_{VERSION}_{name}.nc").exists():
            make(grouped()).save(path)
    paths = sorted(FIXTURES.glob(f"version_{VERSION}_*.nc"))
    record = {path.stem.split("_", 2)[2]: numbers(rx.load(path)) for path in paths}
    (FIXTURES / f"version_{VERSION}.json").write_text(json.dumps(record) + "\n")
