class StackError(Exception):
    """An error that the operator can fix. The message is one line, printed verbatim."""


def collapse_whitespace(text: object) -> str:
    return " ".join(str(text).split())
