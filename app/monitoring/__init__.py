"""How the served model is doing on this clinic's cases."""
