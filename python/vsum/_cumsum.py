def cumsum() -> None:
    raise NotImplementedError
