import threading
from typing import Any

from django.contrib.auth.hashers import Argon2PasswordHasher

from workspaces.db.slow_requests import release_connection

_hash_lock = threading.Lock()  # Each hash takes 100 MB and 8 threads.


class LimitedArgon2Hasher(Argon2PasswordHasher):
    """Django's hashes, computed one at a time and without holding a pooled connection."""

    def encode(self, password: str, salt: str) -> Any:
        with release_connection(), _hash_lock:
            return super().encode(password, salt)

    def verify(self, password: str, encoded: str) -> bool:
        with release_connection(), _hash_lock:
            return super().verify(password, encoded)
