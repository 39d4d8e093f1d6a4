"""The recipes, which turn aligned sources into a graft."""
