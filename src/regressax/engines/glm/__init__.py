"""Maximum likelihood for any family, without group effects."""
