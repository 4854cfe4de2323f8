"""One R formula and one design matrix, for frequentist fits and for posteriors in NumPyro."""

from regressax.datasets import penguins, vowels
from regressax.designs.codings import Hypotheses, Treatment
from regressax.designs.matrix import Design
from regressax.designs.prepare import design
from regressax.designs.recipe import Recipe
from regressax.engines.leastsq.arrays import lstsq
from regressax.errors import RegressaxError, RegressaxWarning
from regressax.fits.additive import Additive, gam
from regressax.fits.anova import anova
from regressax.fits.aov import RepeatedMeasures, aov
from regressax.fits.batched import ManyFits, lm_by, lm_many
from regressax.fits.brm import brm, default_priors
from regressax.fits.cor_test import CorrelationTest, cor_test
from regressax.fits.export import export, side_by_side
from regressax.fits.generalised import Generalised, GeneralisedMixed, glm, glmer
from regressax.fits.least_squares import LeastSquares, lm
from regressax.fits.load import load
from regressax.fits.maximal import maximal
from regressax.fits.mixed import LinearMixed, lmer
from regressax.fits.posterior import Posterior, compare
from regressax.fits.power import Power, power
from regressax.fits.results.difference_curves import DifferenceCurves
from regressax.fits.results.estimates import Estimates
from regressax.fits.results.resampled import Bootstrap, CrossValidation, PermutationTest
from regressax.fits.shared.bayes_factors import bayes_factor
from regressax.fits.shared.refitting import ParametricBootstrap
from regressax.fits.t_test import TTest, t_test
from regressax.present.bayes_factors import BayesFactor

__version__ = "0.3.0"

__all__ = [
    "Additive",
    "BayesFactor",
    "Bootstrap",
    "CorrelationTest",
    "CrossValidation",
    "Design",
    "DifferenceCurves",
    "Estimates",
    "Generalised",
    "GeneralisedMixed",
    "Hypotheses",
    "LeastSquares",
    "LinearMixed",
    "ManyFits",
    "ParametricBootstrap",
    "PermutationTest",
    "Posterior",
    "Power",
    "Recipe",
    "RegressaxError",
    "RegressaxWarning",
    "RepeatedMeasures",
    "TTest",
    "Treatment",
    "anova",
    "aov",
    "bayes_factor",
    "brm",
    "compare",
    "cor_test",
    "default_priors",
    "design",
    "export",
    "gam",
    "glm",
    "glmer",
    "lm",
    "lm_by",
    "lm_many",
    "lmer",
    "load",
    "lstsq",
    "maximal",
    "penguins",
    "power",
    "side_by_side",
    "t_test",
    "vowels",
]
