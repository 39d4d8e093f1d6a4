"""One module a command, named as it is typed, with one function `command`.

Commands import the library inside that function, so that `--help` never loads NumPy.
"""
