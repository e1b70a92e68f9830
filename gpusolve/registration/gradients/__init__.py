"""Gradients of a pose by the points and weights, with the final matches held fixed."""
