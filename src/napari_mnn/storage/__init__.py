"""What keeps files safe while results are written. It knows nothing of how they are computed."""
