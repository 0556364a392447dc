"""Erasing a patient, or a case that has none."""
