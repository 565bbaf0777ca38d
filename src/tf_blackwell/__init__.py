"""TensorFlow images and wheels with native kernels for NVIDIA Blackwell GPUs."""

__version__ = "0.6.0"
