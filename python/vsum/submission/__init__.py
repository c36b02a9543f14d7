"""The `python -m vsum.submission` command. It has no Python interface."""
