"""Makes a manifest from the label files or folders that users have."""
