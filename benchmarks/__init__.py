"""LesionLens beside the usual way of serving its networks. docs/performance.md has the method."""
