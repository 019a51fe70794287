"""The parsers' versions, which are stored with each score."""

#: Raise this when the default parser starts to read some answer differently.
_DEFAULT_PARSER_VERSION = 3
#: The version of every other parser, and that of the scores that store none.
FIRST_VERSION = 1


def parser_version(parser: str) -> int:
    return _DEFAULT_PARSER_VERSION if parser == "default" else FIRST_VERSION
