"""What a fit learns from: the sources, their alignment with the input, and the self-check."""
