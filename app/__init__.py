"""LesionLens: decision support for skin lesions."""
