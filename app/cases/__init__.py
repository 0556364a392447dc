"""A case is one lesion at one visit: its pictures, and what the model said of each."""
