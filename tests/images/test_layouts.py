import gzip
from pathlib import Path

import pytest

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.images.layouts import find_photos

TAGGED = {"001.jpg": ("sky", "sun"), "002.JPG": ("sea",), "003.png": ("null", "sea", "sky")}
PHRASES = {"001.jpg": ("ice cream", "sun"), "002.JPG": ("sea lion",)}


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def list_photos(directory, tags=None, column=None, columns=None):
    photos = find_photos(directory, tags, columns, column)
    return {Path(path).relative_to(directory).as_posix(): concepts for path, concepts in photos}


@pytest.fixture
def read_tag_table(tmp_path):
    create_files(tmp_path / "photos", *TAGGED)

    def read_text(text, column=None, columns=None):
        (tmp_path / "tags.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return list_photos(tmp_path / "photos", tmp_path / "tags.csv", column, columns)

    return read_text


def test_tags_that_look_the_same_are_one_concept(tmp_path):
    create_files(tmp_path / "photos", "a.jpg", "b.jpg")
    rows = "image,tags\na.jpg,sea lion;café\nb.jpg,sea\xa0lion;cafe\u0301\n"
    (tmp_path / "tags.csv").write_text(rows, "utf-8")
    concepts = list_photos(tmp_path / "photos", tmp_path / "tags.csv")
    assert concepts == dict.fromkeys(["a.jpg", "b.jpg"], ("café", "sea lion"))


def test_class_directories_accept_any_case_and_depth(tmp_path):
    create_files(
        tmp_path, "n02084071/images/a.JPEG", "ice cream/b.WebP", "ice cream/c.png", "README"
    )
    create_files(
        tmp_path, ".DS_Store", "ice cream/._b.WebP", "ice cream/Thumbs.db", "__MACOSX/d.jpg"
    )
    create_files(tmp_path, "ice cream/.ipynb_checkpoints/c.png", "n02084071/boxes.txt")
    assert list_photos(tmp_path) == {
        "ice cream/b.WebP": ("ice cream",),
        "ice cream/c.png": ("ice cream",),
        "n02084071/images/a.JPEG": ("n02084071",),
    }


def test_find_photos_follows_symlinks_except_cycles(tmp_path):
    create_files(tmp_path, "store/a.jpg", "photos/dog/b.jpg")
    (tmp_path / "photos/cat").symlink_to(tmp_path / "store")
    (tmp_path / "photos/dog/again").symlink_to(tmp_path / "photos/dog")
    assert list(list_photos(tmp_path / "photos")) == ["cat/a.jpg", "dog/b.jpg"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["cat/a.jpg", "dog/a.jpg", "b.jpg"], "skipped 1 photo outside"),
        (["pets/cat1.jpg", "pets/dog1.jpg"], "pets is the only class"),
        (["a/cat/1.jpg", "a/dog/1.jpg", "b/cat/1.jpg", "b/dog/1.jpg"], "cat and dog"),
    ],
)
def test_find_photos_warns_of_suspicious_layout(tmp_path, names, message):
    create_files(tmp_path, *names)
    with pytest.warns(WordgraftWarning, match=message):
        list_photos(tmp_path)


@pytest.mark.parametrize(
    ("names", "directory", "message"),
    [
        ([], "absent", "does not exist"),
        (["photos.tar.gz"], "photos.tar.gz", "Unpack it"),
        (["cat/notes.txt"], ".", "has no photos"),
        (["a.jpg", "tags.csv"], ".", "tags="),
    ],
)
def test_find_photos_rejects_directory_without_classes(tmp_path, names, directory, message):
    create_files(tmp_path, *names)
    with pytest.raises(InputError, match=message):
        list_photos(tmp_path / directory)


@pytest.mark.parametrize(
    "directories",
    [
        "train/cat train/dog val/cat val/dog",
        "train/cat train/dog",
        "train/cat train/dog test",
        "train/cat train/dog other/cat other/dog",
        "Training Validation Testing",
        "train2017 val2017",
        "seg_train/cat seg_test/cat seg_pred",
        "training_set/cat test_set/cat",
        "fold1/cat fold2/cat",
        "train/images valid/images",
        "images/train images/val",
        "JPEGImages SegmentationClass",
        "images masks",
        "pets-v2/cat pets-v2/dog",
        "Lernen/Hund Lernen/Katze Lernen/Maus Probe/Hund Probe/Katze Probe/Maus",
    ],
)
def test_find_photos_rejects_split_directories(tmp_path, directories):
    create_files(tmp_path, *(f"{directory}/1.jpg" for directory in directories.split()))
    with pytest.raises(InputError, match="splits"):
        list_photos(tmp_path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "directories",
    [
        "train bus",
        "train test bus car ship",
        "freight_train steam_train test_tube",
        "cat/train cat/val cat/test dog/train dog/val dog/test",
        "train/2019 train/2020 train/2021 bus/2019 bus/2020 bus/2021",
        "train/steam train/electric bus/school bus/city",
    ],
)
def test_find_photos_accepts_classes_named_like_splits(tmp_path, directories):
    create_files(tmp_path, *(f"{directory}/1.jpg" for directory in directories.split()))
    assert set(list_photos(tmp_path).values()) == {
        (name.split("/")[0],) for name in directories.split()
    }


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("3 0.5 0.5 0.25 0.25\n", "boxes"),
        ("Car 0.00 0 -1.58 587.01 173.33 614.12 200.12\n", "boxes"),
        ("684,8,273,116,0,0,0,0\n", "boxes"),
        ("fox 10 20 110 220", "boxes"),
        ("fox 0.93\n", "scores"),
        ("fox,1\nowl,0\n", "absent"),
        ("fox: yes\nowl: no\n", "absent"),
        ("<annotation>\n<name>fox</name>\n", "XML"),
        ('{"label": "fox"}', "JSON"),
        ("A red fox jumps over a fence in the snow.", "sentences"),
    ],
)
def test_label_files_reject_other_annotations(tmp_path, text, kind):
    create_files(tmp_path, "images/train/a.jpg", "labels/train/a.txt")
    (tmp_path / "labels/train/a.txt").write_text(text)
    (tmp_path / "labels/classes.txt").write_text("fox\nowl\n")
    for tags in (None, tmp_path / "labels"):
        with pytest.raises(InputError, match=f"a.txt .*{kind}"):
            list_photos(tmp_path, tags)


def test_label_files_allow_numbers_and_quotes(tmp_path):
    create_files(tmp_path, "a.jpg")
    (tmp_path / "a.txt").write_text('2004\nboeing 747\nformula 1\n"sea\nsun";"red, white"\n')
    expected = ("2004", "boeing 747", "formula 1", "red, white", "sea", "sun")
    assert list_photos(tmp_path, tmp_path) == {"a.jpg": expected}


def test_find_photos_detects_esp_game_and_skips_thumbnails(tmp_path):
    create_files(tmp_path, "originals/ab.jpg", "thumbnails/ab.jpg", "labels/ab.jpg.desc")
    (tmp_path / "labels/ab.jpg.desc").write_bytes(b"\xef\xbb\xbfsun\r\nice cream\r\n\r\nsun\r\n")
    assert list_photos(tmp_path) == {"originals/ab.jpg": ("ice cream", "sun")}


def test_label_files_may_share_photo_directory(tmp_path):
    create_files(tmp_path, "a/1.jpg", "b/1.jpg", "b/2.jpg")
    (tmp_path / "a/1.txt").write_text("sun, sky")
    (tmp_path / "b/1.txt").write_text("sea\n")
    assert list_photos(tmp_path, tmp_path) == {"a/1.jpg": ("sky", "sun"), "b/1.jpg": ("sea",)}


def test_class_directory_may_be_named_labels(tmp_path):
    create_files(tmp_path, "labels/a.jpg", "labels/notes.txt", "stamps/a.jpg")
    assert list(list_photos(tmp_path).values()) == [("labels",), ("stamps",)]


CLEAN = "image,tags\n001.jpg,sky sun\n002.JPG,sea\n003.png,sea sky null\n"
BODY = CLEAN.partition("\n")[2]
LONG = "001.jpg,sky\n002.JPG,sea\n003.png,sea\n001.jpg,sun\n003.png,sky\n003.png,null\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BODY,
        LONG,
        "photo,tag\n" + LONG,
        CLEAN.replace("sky sun", '"sky\nsun"').replace("sea sky null", '"sea\r\nsky\nnull"'),
        "photo,tag,confidence\n" + LONG.replace("\n", ",1\n"),
        "image,tags,is_valid\n001.jpg,sky sun,True\n002.JPG,sea,False\n003.png,sea sky null,True\n",
        ",photo,tag\n" + "".join(f"{n},{row}\n" for n, row in enumerate(LONG.split())),
        "Bild,Schlagworte\n" + BODY,
        "My holiday\n\n" + CLEAN + ",\n",
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r"),
        CLEAN + "002.JPG,sea\n",
        CLEAN + BODY * 5 + '001.jpg,"sky, sun"\n',
        BODY.replace(",", " "),
        BODY.replace(" ", ","),
        CLEAN.replace(" ", ","),
        CLEAN.replace(" ", ";"),
        CLEAN.replace(",", "\t").replace(" ", ", "),
        CLEAN.replace(".jpg", "").replace(".JPG", "").replace(".png", ""),
        CLEAN.replace("00", "C:\\Users\\me\\photos\\00").replace("JPG", "jpg"),
        gzip.compress(CLEAN.encode(), mtime=0),
        "image,tags\n001.jpg,sky,sun\n002.JPG,sea,\n003.png,sea,sky\n003.png,null\n",
        "file,tag 1,tag 2,tag 3\n001.jpg,sky,sun,\n002.JPG,sea,,\n003.png,sea,sky,null\n",
        'tags,by,image\n"sky, sun",A,001.jpg\nsea,B,002.JPG\n"sea,sky,null",C,003.png\n',
        ",image,tags\n0,001.jpg,\"['sky', 'sun']\"\n1,002.JPG,['sea']\n"
        "2,003.png,\"['sea', 'sky', 'null']\"\n",
        '"image" "tags"\n"1" "001.jpg" "sky sun"\n"2" "002.JPG" "sea"\n'
        '"3" "003.png" "sea sky null"\n',
    ],
)
def test_read_tags_accepts_table_variants(read_tag_table, text):
    assert read_tag_table(text) == TAGGED


@pytest.mark.parametrize(
    "text",
    [
        "image,tags\n001.jpg,ice cream|sun\n002.JPG,sea lion\n",
        "image,label\n001.jpg,ice cream\n001.jpg,sun\n002.JPG,sea lion\n",
        "001.jpg\tice cream\n001.jpg\tsun\n002.JPG\tsea lion\n",
        "001.jpg,ice cream,sun\n002.JPG,sea lion\n",
    ],
)
def test_read_tags_keeps_multiword_tags(read_tag_table, text):
    assert read_tag_table(text) == PHRASES


@pytest.mark.parametrize(
    "text", ["image,colour,animal\n001.jpg,red,fox\n", "001.jpg,640,fox\n002.JPG,480,fox\n"]
)
def test_ambiguous_tag_table_error_names_keyword(read_tag_table, text):
    with pytest.raises(InputError, match="columns="):
        read_tag_table(text)
    assert set(read_tag_table(text, column="3").values()) == {("fox",)}


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("ImageID,Source,LabelName,Confidence\n001,human,fox,1\n001,human,owl,0\n", "LabelName"),
        ("image,tag,seen\n001.jpg,fox,TRUE\n002.JPG,fox,FALSE\n", None),
        ("image,tag,value\n001.jpg,fox,1\n002.JPG,fox,-1\n", None),
        ("image;tag;p\n001.jpg;fox;0,98\n002.JPG;fox;0,01\n", None),
        ("image,tag,confidence\n001.jpg,fox,97\n002.JPG,fox,2\n", None),
        ("image,tag,Urteil\n001.jpg,fox,ja\n001.jpg,owl,nein\n", None),
        ("image,tag\n001.jpg,fox,yes\n001.jpg,owl,no\n", None),
        ("001.jpg,fox,yes\n001.jpg,owl,no\n", None),
        ("001.jpg,fox,0\n002.JPG,fox,1\n", "2"),
        ("image,fox,owl\n001.jpg,1,0\n002.JPG,0,1\n", "fox"),
        ("001 1\n002 -1\n", None),
        ("image,tags\n001.jpg,fox:1 owl:0\n", None),
        ("image,tags\n001.jpg,fox -owl\n", None),
        ("image,labels\n001.jpg,3 0.5 0.5 0.2 0.2\n", None),
    ],
)
def test_read_tags_rejects_possibly_absent_tags(read_tag_table, text, column):
    with pytest.raises(InputError, match=r"mark|scores"):
        read_tag_table(text, column)


def test_read_tags_accepts_numeric_class_ids(read_tag_table):
    for header in ("", "image,label\n"):
        assert read_tag_table(header + "001.jpg,7\n002.JPG,3\n") == {
            "001.jpg": ("7",),
            "002.JPG": ("3",),
        }
    with pytest.raises(InputError, match="columns="):
        read_tag_table("image,width\n001.jpg,640\n002.JPG,480\n")


def test_read_tags_rejects_table_without_known_photos(read_tag_table):
    with pytest.raises(InputError, match="names no photo in"):
        read_tag_table("image,tags\nx.jpg,sky\n")


def test_photo_name_never_resolves_to_other_directory(tmp_path):
    create_files(tmp_path, "cats/1.jpg", "cats/2.jpg", "dogs/2.jpg")
    tags = tmp_path / "tags.csv"
    tags.write_text("dogs/1.jpg,dog\n./cats/2.jpg,cat\n")
    assert list_photos(tmp_path, tags) == {"cats/2.jpg": ("cat",), "dogs/1.jpg": ("dog",)}
    tags.write_text("2.jpg,cat\n")
    with pytest.raises(InputError, match=r"could be .*cats.* or .*dogs"):
        list_photos(tmp_path, tags)


@pytest.mark.parametrize("columns", ["image,animal", ["image", 3], "tag=animal", {"tags": [1, 3]}])
def test_columns_select_photo_and_tag(read_tag_table, columns):
    text = "image,tags,animal\n001.jpg,red,fox\n"
    assert read_tag_table(text, columns=columns) == {"001.jpg": ("fox",)}


@pytest.mark.parametrize(
    "text",
    ["image,tags,category\n001.jpg,red,fox\n", "left,right,tag\n001.jpg,002.JPG,fox\n"],
)
def test_read_tags_rejects_two_candidate_columns(read_tag_table, text):
    with pytest.raises(InputError, match=r'1 "\w+", 2 "\w+", 3 "\w+".*columns='):
        read_tag_table(text)


def test_read_tags_drops_missing_values(read_tag_table):
    text = "file,tag1,tag2\n001.jpg,sky,NA\n002.JPG,NA,NA\n003.png,sea,sun\n"
    assert read_tag_table(text) == {"001.jpg": ("sky",), "003.png": ("sea", "sun")}
