"""TensorFlow images and wheels with native kernels for NVIDIA Blackwell GPUs."""

__version__ = "0.7.0"
