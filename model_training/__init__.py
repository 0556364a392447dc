"""Trains the networks and exports them as a model bundle."""
