import pytest

from wordgraft.errors import format_option, select_wording, use_cli_wording


@pytest.mark.parametrize(
    ("arguments", "python", "command"),
    [
        (("hold_out",), "hold_out=", "--hold-out"),
        (("dim", 50), "dim=50", "--dim 50"),
        (("images", "none"), 'images="none"', "--images none"),
        (("columns", [1, 2, 4]), "columns=[1, 2, 4]", "--columns 1,2,4"),
        (("wordnet", False), "wordnet=False", "--no-wordnet"),
        (("add_words", True), "add_words=True", "--add-words"),
        (("topn", 3, "--top"), "topn=3", "--top 3"),
    ],
)
def test_an_option_is_named_as_its_user_types_it(arguments, python, command):
    with use_cli_wording():
        assert format_option(*arguments) == command
        assert select_wording(python="a", command="b") == "b"
    assert format_option(*arguments) == python
