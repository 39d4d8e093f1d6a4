"""Input files, atomic outputs and formatted tables."""
