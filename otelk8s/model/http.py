"""HTTP methods, and the apiserver's own verbs."""

HTTP_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE"})
_METHODS = {"LIST": "GET", "WATCH": "GET", "WATCHLIST": "GET", "APPLY": "PATCH", "DELETECOLLECTION": "DELETE"}


def http_method(verb: str) -> str:
    """The method that a verb is sent with. Most verbs are a method already."""
    return _METHODS.get(verb, verb)
