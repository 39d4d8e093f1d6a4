"""Converts photos, or a classifier's last layer, to `Vectors`. PyTorch is imported on first use."""

from wordgraft.images.extraction import DEFAULT_MODEL, embed_photos
from wordgraft.images.synsets import classifier_prototypes, with_abstract_synsets

__all__ = ["DEFAULT_MODEL", "classifier_prototypes", "embed_photos", "with_abstract_synsets"]
