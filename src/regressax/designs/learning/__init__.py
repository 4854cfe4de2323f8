"""The passes over the data from which a recipe is learned."""
