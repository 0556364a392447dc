"""The clinic's own models: which are known, which is active, and who decided that."""
