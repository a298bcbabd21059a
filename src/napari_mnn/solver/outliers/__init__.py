"""Which values are outliers."""
