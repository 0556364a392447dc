"""The two published networks and the layers that they are made of."""
