"""The compiled part of the twin. It imports nothing from outside this folder: see `compiler.py`."""
