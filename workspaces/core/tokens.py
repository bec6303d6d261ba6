"""Random secrets that are shown once and stored as a digest."""

import hashlib
import secrets


def generate_secret(prefix: str = "") -> str:
    return prefix + secrets.token_urlsafe(32)


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
