"""Data sets on disk, haze synthesis and the input pipeline."""
