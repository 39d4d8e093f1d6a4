"""Which model's features correlate best with meaning, and at what cost. No human ratings are used.

For pairs of photos, the cosine of their centered features is correlated with the fraction of
WordNet ancestors that their classes have in common, or with the fraction of tags.
"""

import argparse
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from wordgraft._math.linalg import normalize_rows
from wordgraft.images.encoder import iter_batches, map_in_torch_threads, select_encoder
from wordgraft.images.layouts import find_photos
from wordgraft.images.models import load_model
from wordgraft.lexicon import WordNet

MODELS = ("resnet18.a1_in1k", "resnet50.a1_in1k", "vit_base_patch16_224.augreg_in21k")
PHOTOS = 125


def sample_photos(directory, tags):
    photos = list(find_photos(directory, tags))
    return photos[:: max(len(photos) // PHOTOS, 1)][:PHOTOS]


def add_ancestors(photos):
    wordnet = WordNet.bundled()
    parents = {}
    for child, parent in zip(*wordnet.links("hypernym"), strict=True):
        parents.setdefault(child, []).append(parent)

    def list_ancestors(synset):
        return {synset}.union(*map(list_ancestors, parents.get(synset, ())))

    return [(path, list_ancestors(wordnet.index[concepts[0]])) for path, concepts in photos]


def score_agreement(encoder, photos):
    paths, labels = zip(*photos, strict=True)
    blocks = map_in_torch_threads(
        lambda batch: encoder.compute_features(encoder.read_pixels(batch)),
        iter_batches(paths, encoder.batch_size),
    )
    rows = np.concatenate(list(blocks))
    rows = normalize_rows(rows - rows.mean(axis=0))
    overlap = [len(a & b) / len(a | b) for a, b in combinations(map(set, labels), 2)]
    return spearmanr((rows @ rows.T)[np.triu_indices(len(rows), 1)], overlap).statistic


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory", type=Path, help="a directory for each synset, or tagged photos"
    )
    parser.add_argument("--tags", type=Path, help="as for `wordgraft images`")
    parser.add_argument("--models", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    photos = sample_photos(arguments.directory, arguments.tags)
    if arguments.tags is None:
        photos = add_ancestors(photos)
    for name in arguments.models:
        encoder = select_encoder(load_model(name), [path for path, _ in photos[:16]])
        started = time.process_time()
        score = score_agreement(encoder, photos)
        cost = 1000 * (time.process_time() - started) / len(photos)
        print(f"{name}: agreement {score:.3f}, {cost:.0f} CPU ms a photo", flush=True)


if __name__ == "__main__":
    main()
