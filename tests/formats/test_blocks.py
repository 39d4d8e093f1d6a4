import numpy as np
import pytest

from wordgraft.formats.blocks import KeySet, PackedKeys, encode_keys, make_key_finder, take_items
from wordgraft.formats.keys import make_key_column


@pytest.fixture(params=["", "ab", "aé猫 ", "a\0", "a\udcff"], ids=ascii)
def keys(request):
    random = np.random.default_rng(0)
    letters = list(request.param) or [""]
    indices = (random.integers(len(letters), size=size) for size in random.integers(5, size=9000))
    return ["".join(letters[index] for index in key) for key in indices]


def pack_keys(keys):
    return PackedKeys.from_bytes([encode_keys([key]) for key in keys])


@pytest.mark.parametrize("indices", [slice(None), slice(5, 99), slice(0), np.array([8999, 3, 3])])
def test_packed_keys_index_like_list(keys, indices):
    expected = take_items(keys, indices)
    assert list(pack_keys(keys)[indices]) == expected
    assert make_key_column(pack_keys(keys)[indices]).equals(
        make_key_column(expected), check_dtypes=True
    )


def test_finder_locates_packed_keys(keys):
    targets = {*keys[:5], "absent", "\ud800"}
    expected = [row for row, key in enumerate(keys) if key in targets]
    assert make_key_finder(targets)(pack_keys(keys)).tolist() == expected


@pytest.mark.parametrize("first_duplicate", [None, 5, 4000])
@pytest.mark.parametrize("hash_key", [hash, len], ids=["real hashes", "colliding hashes"])
def test_key_set_finds_same_duplicates_as_dict(monkeypatch, hash_key, first_duplicate):
    monkeypatch.setattr("wordgraft.formats.blocks.hash", hash_key, raising=False)
    keys = [f"key{number}" for number in range(5000)]
    if first_duplicate:
        keys[first_duplicate::300] = keys[: len(keys[first_duplicate::300])]
    key_set = KeySet(0)
    unique_keys = []
    for start in range(0, len(keys), 700):
        chunk = keys[start : start + 700]
        unique_keys += np.delete(chunk, key_set.add_keys(chunk)).tolist()
    assert unique_keys == list(dict.fromkeys(keys))
