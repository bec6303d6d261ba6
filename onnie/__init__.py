import os

_MAX_TIMEOUT_SECONDS = (2**31 - 1) // 1000  # poll() takes milliseconds as a 32-bit integer.

# huggingface_hub reads these on import, and a larger value fails downloads with OverflowError.
for _name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
    if (_value := os.environ.get(_name, "")).isdecimal() and int(_value) > _MAX_TIMEOUT_SECONDS:
        os.environ[_name] = str(_MAX_TIMEOUT_SECONDS)
