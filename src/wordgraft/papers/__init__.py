"""The tables and figures of the two papers, regenerated on any word vectors."""

from wordgraft.papers.reproduction import reproduce
from wordgraft.papers.search import TunedWeights, search_weights

__all__ = ["TunedWeights", "reproduce", "search_weights"]
