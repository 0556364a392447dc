"""The papers' experiments: sets of recipes that are trained, tested and compared."""
