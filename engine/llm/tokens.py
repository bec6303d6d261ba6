"""Estimating token counts without the model's tokenizer."""

import string

BYTES_PER_TOKEN = 4
_DENSE_BYTES = (string.digits + string.punctuation).encode()  # Each is most of a token.


def estimate_tokens(*texts: str) -> int:
    data = "".join(texts).encode()
    dense_count = len(data) - len(data.translate(None, _DENSE_BYTES))
    return (len(data) + 2 * dense_count) // BYTES_PER_TOKEN + 1
