"""The penalised least-squares system of the group effects, which every mixed model solves."""
