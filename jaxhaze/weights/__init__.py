"""Weights files, the bundled models, ImageNet backbones and PyTorch import."""
