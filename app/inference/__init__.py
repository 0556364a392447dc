"""Model bundles, and the one path from a picture to an assessment."""
