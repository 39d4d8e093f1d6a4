"""The package as Python users meet it: without extras, in forked workers and in threads."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from wordgraft._runtime.parallel import map_in_threads

WITHOUT_EXTRAS = """
import pydoc, sys
extras = "torch timm PIL numba pyoxigraph matplotlib sklearn jinja2 ray gensim spacy pandas"
sys.modules.update(dict.fromkeys(extras.split()))
import wordgraft
from wordgraft import *
assert "enrich" in pydoc.render_doc(wordgraft) and wordgraft.__version__[0].isdigit()
try:
    TransE()
except MissingExtraError as error:
    print(error)
"""
FORKED = """
import multiprocessing
import wordgraft as wg

def try_code(code):
    try:
        eval(code)
    except wg.WordgraftError as error:
        return "spawn" if "spawn" in str(error) else "refused"
    return "done"

def run_in_workers(*codes):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map_async(try_code, codes).get(60))

vectors = wg.Vectors(["cat", "dog"], [[3, 4], [0, 2]])
run_in_workers("vectors.get_word_table()")
vectors.get_word_table()
run_in_workers("vectors.most_similar('cat')", "vectors['Cat']", "wg.cosine_matrix(vectors)")
vectors.save("v.bin")
vectors.save("v.txt")
vectors.save("v.parquet")
open("ratings.txt", "w").write("cat dog 1")
run_in_workers(*(f"wg.load('v.{kind}')" for kind in ("bin", "txt", "parquet")))
run_in_workers("wg.enrich(vectors)", "wg.evaluate(vectors, 'ratings.txt')")
"""


def run_script(code, directory):
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, cwd=directory)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_help_and_import_star_need_no_extra(tmp_path):
    assert "[graph]" in run_script(WITHOUT_EXTRAS, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks workers by default.")
def test_a_forked_worker_works_or_raises_with_a_hint(tmp_path):
    outcomes = run_script(FORKED, tmp_path).splitlines()
    assert outcomes == ["done", "done refused spawn", "done spawn spawn", "spawn spawn"]


@pytest.fixture
def two_blas_threads():
    import numpy  # noqa: F401 (it loads a BLAS)

    with threadpool_limits(2, "blas"):
        yield


def test_overlapping_work_leaves_the_blas_threads_as_they_were(two_blas_threads):
    def get_thread_counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = get_thread_counts()
    runs = [(ThreadPoolExecutor(1), map_in_threads(abs, range(20))) for _ in range(3)]
    for thread, results in runs:
        thread.submit(next, results).result()
    # They end in the order in which they began, so the last one began under a limit of one.
    for thread, results in runs:
        with thread:
            thread.submit(list, results).result()
    assert get_thread_counts() == before
