"""The tabs of the Inspect widget."""
