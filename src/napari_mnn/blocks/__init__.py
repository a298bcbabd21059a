"""From N-D arrays of any kind to float tiles, and from solved tiles back to arrays."""
