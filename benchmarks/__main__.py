"""Time regressax beside its peers, check that the answers agree, and print the ratios."""

import argparse
import importlib
import logging
import os
import platform
import warnings
from importlib.metadata import version

from .race import Board

DEFAULT = [
    "analysis",
    "least_squares",
    "factorial",
    "mixed",
    "generalised",
    "families",
    "posterior",
    "posterior_groups",
    "posterior_slopes",
    "posterior_families",
    "refits",
    "mixed_refits",
    "smooths",
]
PARTS = [
    *DEFAULT,
    "against_release",
    "partitions",
    "devices",
    "calibration",
    "calibration_groups",
    "calibration_evidence",
    "bayes_factors",
    "agreement",
    "audit",
    "posterior_experiments",
    "posterior_reading",
    "posterior_further",
    "averaged_curve",
    "binary_refits",
    "mixed_tests",
    "levels",
    "refit_levels",
    "digits",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {PARTS}; by default, the timings"
    )
    parser.add_argument("--chart", metavar="PNG", help="also draw the ratios in this file")
    arguments = parser.parse_args()
    if strays := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown parts {sorted(strays)}; choose from {PARTS}")
    os.environ.setdefault("TQDM_DISABLE", "1")
    os.environ["REGRESSAX_CACHE"] = "off"  # so that every first call compiles
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", category=FutureWarning)
    print(f"Python {platform.python_version()}, jax {version('jax')}, {os.cpu_count()} cores")
    board = Board()
    for part in arguments.parts or DEFAULT:
        importlib.import_module(f"benchmarks.{part}").run(board)
    if arguments.chart:
        importlib.import_module("benchmarks.chart").draw(board.rows, arguments.chart)


main()
