"""Lexicons: words, their concepts, links between concepts, and definitions."""

from wordgraft.lexicon.lexicon import Concepts, Lexicon, build_sense_table
from wordgraft.lexicon.wordnet import WordNet

__all__ = ["Concepts", "Lexicon", "WordNet", "build_sense_table"]
