"""Encryption at rest for API keys and headers, with a key derived from the instance's secret."""

from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


def _get_cipher() -> Fernet:
    encryption_key = salted_hmac("onnie.secrets", "fernet", algorithm="sha256").digest()
    return Fernet(urlsafe_b64encode(encryption_key))


def encrypt_secret(text: str) -> str:
    return text and _get_cipher().encrypt(text.encode()).decode()


def decrypt_secret(token: str) -> str:
    try:
        return token and _get_cipher().decrypt(token).decode()
    except InvalidToken:  # The instance's secret changed. The remote service will reject "".
        return ""
