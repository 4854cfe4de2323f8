"""Centring moves the intercept into the data, and scaling changes a slope's unit."""

import regressax as rx

penguins = rx.penguins()
fits = {
    "raw": rx.lm("body_mass_g ~ flipper_length_mm", penguins),
    "centred": rx.lm("body_mass_g ~ center(flipper_length_mm)", penguins),
    "scaled": rx.lm("body_mass_g ~ scale(flipper_length_mm)", penguins),
}
print(rx.side_by_side(fits).to_string(), end="\n\n")
for name, fit in fits.items():
    print(name, fit.explain(), "", sep="\n")

# The mean and sd are those of the fitted data, so even one new row is predicted rightly.
print(fits["scaled"].predict({"flipper_length_mm": [200]}))
