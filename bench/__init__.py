"""The race and the counts: `python -m bench`, `bench.family` and `bench.count` take `--help`."""
