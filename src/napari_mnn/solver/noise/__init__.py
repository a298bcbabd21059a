"""Dense noise: how much there is, and removing it."""
