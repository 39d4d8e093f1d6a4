"""The code that users would otherwise run, for the cases of speed_cases.py.

Each function imports its own libraries, as a script would, because its whole process is timed.
"""

import json
from pathlib import Path


def load_with_gensim(path):
    from gensim.models import KeyedVectors

    return KeyedVectors.load_word2vec_format(path, binary=".bin" in Path(path).suffixes)


def convert_with_gensim(source, target):
    load_with_gensim(source).save_word2vec_format(target, binary=target.endswith(".bin"))


def predict_with_sklearn(source, norms, words):
    """Cross-validate in ten folds and fit once more, as `predict` does, but only a linear model."""
    import numpy as np
    import polars as pl
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import cross_val_predict

    vectors = load_with_gensim(source)
    table = pl.read_csv(norms)
    rows = vectors[table["word"].to_list()]
    ratings = table.to_series(1).to_numpy()
    model = RidgeCV(np.logspace(-3, 5, 17))
    cross_val_predict(model, rows, ratings, cv=10)
    model.fit(rows, ratings).predict(vectors[Path(words).read_text("utf-8").split()[1:]])


def classify_with_sklearn(model, classes):
    import polars as pl
    from model2vec import StaticModel
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler, normalize

    table = pl.read_csv(classes, separator="\t", quote_char=None)
    rows = normalize(
        StaticModel.from_pretrained(model).encode(table["text"].to_list()).astype("f4")
    )
    labels = table["label"].to_numpy()
    train = (table["split"] == "train").to_numpy()
    rows = StandardScaler().fit(rows[train]).transform(rows)
    classifier = LogisticRegression(C=0.03, max_iter=1000).fit(rows[train], labels[train])
    print(classifier.score(rows[~train], labels[~train]))


def search_with_model2vec(model, directory):
    import numpy as np
    import pytrec_eval
    from model2vec import StaticModel

    encoder = StaticModel.from_pretrained(model)

    def encode_file(name):
        with Path(directory, f"{name}.jsonl").open(encoding="utf-8") as lines:
            records = [json.loads(line) for line in lines]
        texts = [f"{record.get('title', '')} {record['text']}".strip() for record in records]
        return [record["_id"] for record in records], encoder.encode(texts, normalize=True).astype(
            "f4"
        )

    keys, documents = encode_file("corpus")
    queries, rows = encode_file("queries")
    grades = {}
    for line in Path(directory, "qrels/test.tsv").read_text("utf-8").splitlines()[1:]:
        query, key, grade = line.split()
        grades.setdefault(query, {})[key] = int(grade)
    run = {
        query: {keys[index]: float(cosines[index]) for index in np.argpartition(-cosines, 10)[:10]}
        for query, cosines in zip(queries, rows @ documents.T, strict=True)
    }
    results = pytrec_eval.RelevanceEvaluator(grades, {"ndcg_cut.10"}).evaluate(run)
    print(np.mean([record["ndcg_cut_10"] for record in results.values()]))


def embed_with_timm(directory, name="resnet50.a1_in1k", batch_size=64):
    """Run timm behind a DataLoader with a worker per core; on a GPU, in float16."""
    import timm
    import torch
    from torchvision.datasets import ImageFolder

    has_gpu = torch.cuda.is_available()
    device = "cuda" if has_gpu else "cpu"
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    model.to(device, memory_format=torch.channels_last)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    options = {"num_workers": torch.get_num_threads(), "pin_memory": has_gpu}
    loader = torch.utils.data.DataLoader(ImageFolder(directory, transform), batch_size, **options)
    with torch.inference_mode(), torch.autocast(device, enabled=has_gpu):
        for pixels, _ in loader:
            model(pixels.to(device, non_blocking=True, memory_format=torch.channels_last)).cpu()


def prepare_pykeen_epoch(path):
    """Return a function that trains one epoch. It corrupts one side per negative; we do both."""
    from pykeen.models import TransE
    from pykeen.training import SLCWATrainingLoop
    from pykeen.triples import TriplesFactory

    triples = TriplesFactory.from_path(path)
    # Without the constrainer, it does not normalize every entity after every batch.
    model = TransE(
        triples_factory=triples, embedding_dim=128, entity_constrainer=None, random_seed=0
    )
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=triples,
        optimizer="adagrad",
        negative_sampler_kwargs={"num_negs_per_pos": 32},
        automatic_memory_optimization=False,
    )
    return lambda: loop.train(triples, 1, batch_size=1024, use_tqdm=False, pin_memory=False)
