"""Who viewed, changed, exported or erased what."""
