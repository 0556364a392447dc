"""Work on a whole clinic: checking that it can run, backing it up, and restoring it."""
