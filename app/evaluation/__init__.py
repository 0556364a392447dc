"""Figures and their intervals, computed from what the serving path answers."""
