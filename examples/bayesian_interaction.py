"""Does speech rate go with vowel duration in the same way for Italian /a/ and /o/?

    python examples/bayesian_interaction.py path/to/dur-ita-pol.csv

The data are Stefano Coretta's, from the study at https://doi.org/10.5334/gjgl.869. This file of
them is `data/dur-ita-pol.csv` at commit 295f87b of https://github.com/uoelel/qml.
"""

import sys

import pandas as pd

import regressax as rx

if len(sys.argv) != 2:
    sys.exit(__doc__)
vowels = pd.read_csv(sys.argv[1]).query("language == 'Italian' and vowel in ['a', 'o']")

post = rx.brm("log(v1_duration) ~ center(speech_rate) * vowel", vowels, seed=1)
post.pp_check().figure.savefig("vowels_check.png")
print(post, post.explain(), "", sep="\n\n")

durations = post.marginal_means(
    "vowel", by="speech_rate", at={"speech_rate": [4, 6]}, scale="original"
)
durations.plot_densities().figure.savefig("vowels_densities.png")
print(durations.pairwise(), post.slopes("speech_rate", by="vowel"), post.report(), sep="\n\n")
