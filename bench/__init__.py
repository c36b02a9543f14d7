"""The race: `python -m bench --help`."""
