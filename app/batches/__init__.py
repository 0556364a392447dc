"""Many files in one request, each taken in by a job of its own."""
