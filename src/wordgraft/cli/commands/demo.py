"""The `demo` command."""

from wordgraft.cli.output import print_table

NEIGHBOR_COUNT = 4


def command() -> None:
    """Enrich a bundled sample of 20,000 words, and show what changed.

    Example: wordgraft demo
    """
    from wordgraft.cli.demo_data import HIDDEN_WORDS, KNOWN_WORDS, run_demo

    print("Enriching GloVe vectors from three sources: WordNet, images and a sentence model.")
    demo = run_demo()
    groups = {"the sources know": KNOWN_WORDS, "were hidden from every source": HIDDEN_WORDS}
    for title, words in groups.items():
        print(f"\nNearest neighbours of words that {title}")
        before, after = (
            [
                " ".join(word for word, _ in near)
                for near in vectors.neighbours(words, NEIGHBOR_COUNT)
            ]
            for vectors in (demo.before, demo.after)
        )
        print_table(("word", "before", "after"), zip(words, before, after, strict=True))
    print(
        f"\n{len(demo.synonyms):,} more words were hidden. The median rank of their synonyms among "
        f"their neighbours\nwas {demo.compute_synonym_rank(demo.before):,}, and is now "
        f"{demo.compute_synonym_rank(demo.after):,}. Evening out the variance, with no source, "
        "gives "
        f"{demo.compute_synonym_rank(demo.whitened):,}.\n"
        "\nNext, with your own vectors:\n"
        "  wordgraft enrich vectors.bin -o better.bin                       # to compare words\n"
        "  wordgraft enrich vectors.bin -o encoder.bin --recipe sentences   # to compare texts"
    )
