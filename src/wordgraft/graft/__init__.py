"""A fit kept as data: its steps, its fingerprint and its file."""
