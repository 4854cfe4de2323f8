"""Maximum likelihood for binary responses, counts and ratings, with or without group effects."""
