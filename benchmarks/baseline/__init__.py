"""The usual way of serving and training these networks: eager, single-precision PyTorch."""
