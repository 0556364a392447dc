"""Drawing, augmenting and loading training images."""
