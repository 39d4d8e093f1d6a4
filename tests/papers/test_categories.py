import polars as pl

import wordgraft as wg
from wordgraft.analysis import segment
from wordgraft.papers.categories import select_held_out_keys
from wordgraft.sources.context import FitContext


def test_select_held_out_keys_removes_half_of_each_category_with_synonyms():
    sample = wg.sample()
    text = wg.Vectors(sample.keys, sample.matrix[:, :8])
    context = FitContext(text, "en")
    members = segment(context.rows.vectors, language="en")
    held_out = select_held_out_keys(context, members, set(text.keys) - {"bicycle"})

    fractions = members.words.group_by("category").agg(pl.col("key").is_in(held_out).mean())
    assert fractions["key"].is_between(0.5, 0.65).all()
    assert "bicycle" in held_out
    assert "turkey" not in held_out
    assert len({word in held_out for word in ("car", "auto", "automobile")}) == 1
