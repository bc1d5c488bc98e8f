"""The public layers of one family."""

__all__: list[str] = []
