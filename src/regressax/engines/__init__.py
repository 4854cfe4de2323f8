"""The numerical methods of the frequentist fits, from arrays to arrays."""
