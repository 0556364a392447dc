"""Turns any upload into an upright sRGB picture, and draws what is shown of it."""
