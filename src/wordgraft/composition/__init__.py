"""Compose vectors for phrases, senses and definitions that a vector file has no row for."""

import re

# Defined here, so that `similar` can test its argument without importing SciPy or WordNet.
SYNSET_ID = re.compile(r"[nvars]\d{8}|\d{8}-[nvars]")
SENSE_NAME = re.compile(r"(?P<lemma>.+)\.(?P<pos>[nvars])\.(?P<number>\d{1,3})")


def is_sense(text: str) -> bool:
    """Return whether `text` has the syntax of n02139199, 02139199-n or bat.n.01."""
    return bool(SYNSET_ID.fullmatch(text) or SENSE_NAME.fullmatch(text))
