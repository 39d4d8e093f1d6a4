import pytest

from wordgraft._tables.wordlists import WordList, parse_word_list, read_every_word, read_word_list
from wordgraft.errors import InputError

WORDS = ["tiger", "ice cream", "1984", "book"]


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="words.csv"):
        path = tmp_path / name
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        "# stimuli\ntiger\n\n ice cream \n1984\ntiger\nbook\n",
        "Word\ntiger\nice cream\n1984\nbook\n",
        '"","x"\n"1","tiger"\n"2","ice cream"\n"3","1984"\n"4","book"\n',
        "kind,word\nanimal,tiger\nfood,ice cream\nnovel,1984\nthing,book\n",
        "tiger\t5\nice cream\t4\n1984\t3\nbook\t2\n",
        "tiger, ice cream, 1984, book\n",
        "word1,word2,pos,score\ntiger,ice cream,N,1\n1984,book,N,2\n",
    ],
)
def test_read_word_list_keeps_file_order(write_file, text):
    assert read_word_list(write_file(text)) == WORDS
    assert set(read_every_word(write_file(text))) >= set(WORDS)


def test_read_word_list_reads_rating_set(write_file):
    path = write_file("sun-n red-j 3.5\ncat-n sun-n 4\n")
    assert read_word_list(path) == ["sun", "red", "cat"]
    assert set(read_every_word(path)) >= {"sun", "red", "cat"}


def test_read_word_list_keeps_alias_as_first_word(write_file):
    assert read_word_list(write_file("target\narrow\n", "words.txt")) == ["target", "arrow"]
    assert "word" in read_every_word(write_file("word\narrow\n"))


def test_read_every_word_accepts_ambiguous_columns(write_file):
    path = write_file("cue,target,foil,rt\nsun,moon,cup,512\npen,ink,owl,433\n")
    with pytest.raises(InputError, match="which column"):
        read_word_list(path)
    assert set(read_every_word(path)) == {"sun", "moon", "cup", "pen", "ink", "owl"}


def test_read_every_word_splits_lines(write_file):
    words = read_every_word(write_file("sun\nmoon\npen ink\ncup,owl\nelk\tfox\nbee\nant\n"))
    assert set(words) >= {"pen ink", "pen", "ink", "cup", "owl", "elk", "fox"}


@pytest.mark.parametrize("text", ['["sun", "moon"]', "['sun', 'moon']\n", '{"words": ["sun"]}'])
def test_read_every_word_refuses_json(write_file, text):
    with pytest.raises(InputError, match="JSON"):
        read_every_word(write_file(text))


def test_parse_word_list_takes_words_and_files(write_file):
    path = write_file("elk\nowl\n")
    assert parse_word_list(None, "keep") == WordList()
    assert parse_word_list(str(path), "keep") == WordList(("elk", "owl"), (str(path),))
    assert parse_word_list(["sun", path, "elk"], "keep") == WordList(("sun", "elk", "owl"), (path,))
    assert parse_word_list("sun", "words", allow_word=True) == WordList(("sun",))


@pytest.mark.parametrize(
    ("value", "message"),
    [("absent", "no such file"), (["sun", "absent.txt"], "no such file"), ([1], "keep=.*int")],
)
def test_parse_word_list_refuses_missing_file_and_other_types(value, message):
    with pytest.raises(InputError, match=message):
        parse_word_list(value, "keep")
