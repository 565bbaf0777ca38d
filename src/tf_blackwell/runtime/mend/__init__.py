"""The part of `fix` that runs where the environment is. It uses only the standard library."""
