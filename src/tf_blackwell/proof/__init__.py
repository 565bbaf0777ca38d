"""A small folder that shows, on a real GPU, that retargeted containers load and compute."""
