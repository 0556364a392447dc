"""Pathology pictures: telling a single field from a slide, and scoring a slide tile by tile. Nothing here stores."""
