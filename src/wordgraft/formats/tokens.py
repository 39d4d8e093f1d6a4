"""A model's own `tokenizer.json`: its tokens as keys, and new tokens for added words."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wordgraft.formats.blocks import UnfitKeyError, check_utf8
from wordgraft.formats.keys import UNSPACED, key_column
from wordgraft.formats.word_tokenizer import WORD_START, decode_token

# Byte-level tokenizers spell each byte as a visible character, the space as "Ġ".
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
_BYTES = {256 + index: byte for index, byte in enumerate(_HIDDEN)}
_BYTE_SPACE = "Ġ"
_META_SPACE = "▁"
# Unigram scores are log-probabilities: the first always wins, and the second never does.
_PREFERRED_SCORE = -1.0
_UNUSED_SCORE = -1e6


class _Affixes(NamedTuple):
    """How a tokenizer distinguishes a word from a subword piece."""

    word_start: str = ""
    word_end: str = ""
    piece_start: str = ""
    byte_level: bool = False


def token_keys(tokenizer: Any) -> list[str]:
    """List one key for each token of a parsed `tokenizer.json`, in id order.

    Whatever marks a word (`Ġcat`, `▁cat`, `cat</w>`), the keys follow BERT, so that they match the
    words of other sources: `cat` is the word, and `##cat` the piece within a word.
    """
    vocab = tokenizer["model"]["vocab"]
    if isinstance(vocab, dict):
        by_id = {token_id: token for token, token_id in vocab.items()}
    else:
        by_id = {token_id: piece for token_id, (piece, _) in enumerate(vocab)}
    added = {token["id"]: token["content"] for token in tokenizer.get("added_tokens", [])}
    by_id |= added
    tokens = [str(by_id[token_id]) for token_id in range(len(by_id))]
    if any(step.get("content") == WORD_START for step in _list_steps(tokenizer, "normalizer")):
        keys = list(map(decode_token, tokens))  # An export that another library saved again.
    else:
        affixes = _detect_affixes(tokenizer, tokens)
        keys = [added.get(i) or _convert_token(token, affixes) for i, token in enumerate(tokens)]
    return tokens if keys == tokens else _deduplicate_keys(tokens, keys)


def add_words(text: str, words: Sequence[str]) -> str:
    """Return the `tokenizer.json` in `text` with a new token for each of `words`, in order.

    A token matches whole words only, unless it is in a script without spaces.
    """
    from tokenizers import AddedToken, Tokenizer

    check_utf8(words)
    tokenizer = Tokenizer.from_str(text)
    parsed = json.loads(text)
    first_id = tokenizer.get_vocab_size()
    is_unspaced = key_column(words).str.contains(f"[{UNSPACED}]").to_list()
    pieces = {}
    if parsed["model"].get("type") == "Unigram" and any(is_unspaced):
        # An added token would split the text, and each part would gain a word-start piece.
        normalize = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
        normalized = {word: normalize(word).strip(f" {_META_SPACE}") for word in words}
        pieces = {
            word: normalized[word]
            for word, unspaced in zip(words, is_unspaced, strict=True)
            if unspaced and " " not in normalized[word]
        }
        vocab = parsed["model"]["vocab"]
        vocab += [(tokenizer.id_to_token(i), _UNUSED_SCORE) for i in range(len(vocab), first_id)]
        vocab += [
            (pieces[word], _PREFERRED_SCORE) if word in pieces else (word, _UNUSED_SCORE)
            for word in words
        ]
        tokenizer = Tokenizer.from_str(json.dumps(parsed))
    # A normalizer that replaces spaces would hide the word boundary from `single_word`.
    is_normalized = not _list_space_symbols(_list_steps(parsed, "normalizer"))
    # `lstrip` consumes the space before the word, which some tokenizers would make a token.
    tokenizer.add_tokens(
        [
            AddedToken(word, single_word=not unspaced, lstrip=True, normalized=is_normalized)
            for word, unspaced in zip(words, is_unspaced, strict=True)
            if word not in pieces
        ]
    )
    for token_id, word in enumerate(words, first_id):
        if tokenizer.token_to_id(pieces.get(word, word)) != token_id:
            raise UnfitKeyError(word, "the tokenizer has it already, as a piece of other words")
    return str(tokenizer.to_str())


def add_prefix_space(text: str) -> str:
    """Return the `tokenizer.json` in `text`, changed to read a text's first word as a word.

    Without a prefix space, a byte-level tokenizer gives "bug" the piece `bug`, not the word `Ġbug`.
    """
    parsed = json.loads(text)
    if _list_space_symbols(_list_steps(parsed, "normalizer")):
        return text
    for step in _list_steps(parsed, "pre_tokenizer"):
        if step["type"] == "Metaspace" and step.get("prepend_scheme") == "never":
            step["prepend_scheme"] = "first"
        elif step["type"] == "ByteLevel" and not parsed["model"].get("end_of_word_suffix"):
            if step is parsed["pre_tokenizer"]:
                step["add_prefix_space"] = True
            elif not step.get("add_prefix_space"):
                # After a Split step, that option would put a space before every piece.
                prefix = {"type": "Metaspace", "replacement": " ", "prepend_scheme": "first"}
                parsed["pre_tokenizer"]["pretokenizers"].insert(0, prefix | {"split": False})
    return json.dumps(parsed, ensure_ascii=False)


def get_unknown_id(tokenizer: Any) -> int | None:
    """Return the id of the unknown token of a parsed `tokenizer.json`, if it has one."""
    model = tokenizer["model"]
    if "unk_token" not in model:
        return model.get("unk_id")  # type: ignore[no-any-return]
    added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens", [])}
    return model["vocab"].get(model["unk_token"], added.get(model["unk_token"]))  # type: ignore[no-any-return]


def _detect_affixes(tokenizer: Any, tokens: list[str]) -> _Affixes:
    model = tokenizer["model"]
    steps = _list_steps(tokenizer, "normalizer") + _list_steps(tokenizer, "pre_tokenizer")
    byte_level = any(step["type"] == "ByteLevel" for step in steps)
    if suffix := model.get("end_of_word_suffix"):
        return _Affixes(word_end=suffix, byte_level=byte_level)
    if prefix := model.get("continuing_subword_prefix"):
        return _Affixes(piece_start=prefix, byte_level=byte_level)
    if model.get("type") == "WordLevel" and not byte_level and not _list_space_symbols(steps):
        return _Affixes()
    described = [_BYTE_SPACE] if byte_level else _list_space_symbols(steps)
    # Without steps, only the tokens show which prefix starts a word.
    for prefix in described if steps else (_BYTE_SPACE, _META_SPACE):
        if sum(token.startswith(prefix) for token in tokens) > len(tokens) / 100:
            return _Affixes(word_start=prefix, byte_level=prefix == _BYTE_SPACE)
    return _Affixes(byte_level=byte_level)


def _list_steps(tokenizer: Any, component: str) -> list[dict[str, Any]]:
    def flatten_steps(step: Any) -> Iterator[dict[str, Any]]:
        if step and step["type"] == "Sequence":
            for child in step.get("normalizers") or step.get("pretokenizers") or []:
                yield from flatten_steps(child)
        elif step:
            yield step

    return list(flatten_steps(tokenizer.get(component)))


def _list_space_symbols(steps: list[dict[str, Any]]) -> list[str]:
    """List the symbols that `steps` substitute for a space."""
    symbols = [step["replacement"] for step in steps if step["type"] == "Metaspace"]
    symbols += [
        step["content"]
        for step in steps
        if step.get("pattern") == {"String": " "} and step["type"] == "Replace"
    ]
    return [symbol for symbol in symbols if symbol.strip()]


def _convert_token(token: str, affixes: _Affixes) -> str:
    if affixes.piece_start and token.startswith(affixes.piece_start):
        is_word = False
    else:
        is_word = token.startswith(affixes.word_start) and token.endswith(affixes.word_end)
    text = token.removeprefix(affixes.word_start or affixes.piece_start).removesuffix(
        affixes.word_end
    )
    try:
        text = text.translate(_BYTES).encode("latin-1").decode() if affixes.byte_level else text
    except UnicodeError:
        return token
    if not text or not text.isprintable() or " " in text:
        return token
    return text if is_word else f"##{text}"


def _deduplicate_keys(tokens: list[str], keys: list[str]) -> list[str]:
    """Append the id to repeated keys, such as those of `Ġ###` and `#`."""
    seen: dict[str, None] = {}
    for token_id, key in enumerate(keys):
        seen[f"{tokens[token_id]}#{token_id}" if key in seen else key] = None
    return list(seen)
