"""Mends the TensorFlow in an environment or an image that the user already has."""
