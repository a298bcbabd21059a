"""The paper's two convex models."""
