"""The numerical methods. They see batches of float tiles: tiles × planes × space."""
