"""How a converter of any format declines an operator."""


class NotUnderstoodError(Exception):
    """The operator may be valid, but no layer means the same. It becomes a StandIn with this reason."""
