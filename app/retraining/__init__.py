"""From signed reviews to a frozen snapshot, and from a trained bundle to a candidate with evidence. No PyTorch."""
