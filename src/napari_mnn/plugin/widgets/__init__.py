"""The dock widgets, and the Qt parts that they share."""
