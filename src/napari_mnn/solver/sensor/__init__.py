"""Faults of the sensor, found in whole planes with NumPy: fixed defects and stripes."""
