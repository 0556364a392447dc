"""Documents about one case."""
