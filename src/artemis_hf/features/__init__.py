"""Pretrained image encoders, and the on-disk cache of their outputs."""
