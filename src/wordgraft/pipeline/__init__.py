"""One fit, from validated options to a graft with its provenance."""
