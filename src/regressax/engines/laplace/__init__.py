"""Maximum likelihood for any family with group effects, by Laplace's method or quadrature."""
