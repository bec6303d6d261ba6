"""A backup is a ZIP archive of a database dump, the stored files and the secret key."""

FORMAT_VERSION = 1
MANIFEST_FILENAME, DUMP_FILENAME, GRANTS_FILENAME, KEY_FILENAME = (
    "manifest.json",
    "database.dump",
    "rights.sql",
    "secret_key",
)
FILES_PREFIX, LOCAL_MODEL_PREFIX = "files/", "local-model/"
