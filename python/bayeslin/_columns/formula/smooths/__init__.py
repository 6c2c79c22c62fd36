"""The kinds of smooth term, each in a file of this folder. `table.py` lists them."""
