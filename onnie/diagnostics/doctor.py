"""The checks of `onnie doctor`. Each returns a summary, or raises CheckFailedError with the fix."""

import shutil
from collections.abc import Callable
from smtplib import SMTPException

import redis
from django.conf import settings
from django.core import mail
from django.core.exceptions import ImproperlyConfigured
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import DatabaseError, connection

from engine.actions.connections import SLOTS
from engine.integrations import sandbox
from engine.llm.slots import NO_MODEL_MESSAGE, resolve_slot
from engine.providers.types import ProviderError
from memory.embeddings.service import DISABLED_MODEL_NAME, embed_texts, get_embedding_model
from memory.embeddings.types import EmbeddingUnavailableError
from onnie.backups.versions import find_unapplied_migrations, get_applied_migrations
from onnie.diagnostics.health import find_unhealthy_service
from onnie.setup.model_setup import local
from onnie.setup.model_setup.model_checks import probe_model
from onnie.supervisor.errors import StackError, collapse_whitespace
from onnie.supervisor.local_model.diagnostics import describe_runtime
from workspaces.db.transactions import (
    execute_query,
    open_operator_transaction,
    require_unprivileged_role,
)
from workspaces.realtime.event_loop import valkey

MIN_FREE_BYTES = 2**30


class CheckFailedError(Exception):
    pass


class FeatureDisabledError(Exception):
    """An optional feature is disabled. The message says how to enable it."""


def check_data_directory() -> str:
    path = settings.DATA_DIRECTORY.path
    if (free_bytes := shutil.disk_usage(path).free) < MIN_FREE_BYTES:
        raise CheckFailedError(
            f"{path} has only {free_bytes // 2**20} MB free. Free some disk space there."
        )
    return f"{path}, with {free_bytes / 2**30:.0f} GB free."


def check_database() -> str:
    try:
        require_unprivileged_role()
        if find_unapplied_migrations(get_applied_migrations(connection), "This database"):
            raise CheckFailedError("It is not up to date. Run `onnie migrate`, or `onnie up`.")
        [(version,)] = execute_query("SHOW server_version")
    except DatabaseError as error:
        raise CheckFailedError(f"{collapse_whitespace(error)} Check DATABASE_URL.") from error
    except (ImproperlyConfigured, StackError) as error:
        raise CheckFailedError(error) from error
    return f"Postgres {version}, as a role subject to row-level security."


def check_broker() -> str:
    try:
        policy = dict(valkey.info("memory")).get("maxmemory_policy")
    except redis.RedisError as error:
        raise CheckFailedError(f"{collapse_whitespace(error)} Check REDIS_URL.") from error
    if policy != "noeviction":
        raise CheckFailedError("It may drop queued work. Set its maxmemory-policy to noeviction.")
    return "It answers."


def check_worker() -> str:
    if find_unhealthy_service():
        raise FeatureDisabledError("None is running. Start `onnie up`, or `onnie serve worker`.")
    return "It takes work."


def check_models() -> str:
    try:
        with open_operator_transaction():
            slots = [resolve_slot(**slot_key) for slot_key in SLOTS.values()]
    except DatabaseError as error:
        raise CheckFailedError("Cannot be checked without the database.") from error
    if not (slot_models := dict.fromkeys(slot.model for slot in slots if slot)):
        raise CheckFailedError(NO_MODEL_MESSAGE)
    try:
        probe_results = {model.name: probe_model(model) for model in slot_models}
    except ProviderError as error:
        raise CheckFailedError(f"{error} See `onnie model`.") from error
    summary = " ".join(
        f"{name}: {probe_result.detail}" for name, probe_result in probe_results.items()
    )
    if any(probe_result.is_window_too_small for probe_result in probe_results.values()):
        raise CheckFailedError(summary)
    if not all(probe_result.calls_tools for probe_result in probe_results.values()):
        raise FeatureDisabledError(
            f"{summary} Bots need a model that calls tools. See `onnie model`."
        )
    return summary


def check_local_model() -> str:
    if (status := local.get_status()) is None:
        raise FeatureDisabledError("Run `onnie model local` for a model on this machine.")
    if status.state == "failed":
        raise CheckFailedError(f"{status.detail} Run `onnie model local` again.")
    if status.state != "ready":
        raise FeatureDisabledError(status.detail)
    try:
        return f"{status.model}. {describe_runtime(status)} {status.detail}"
    except StackError as error:
        raise CheckFailedError(error) from error


def check_embeddings() -> str:
    if get_embedding_model() == DISABLED_MODEL_NAME:
        raise FeatureDisabledError(
            "Memory search uses keywords only. Unset `ONNIE_EMBEDDING_MODEL` to use vectors."
        )
    try:
        embed_texts(["test"])
    except EmbeddingUnavailableError as error:
        hint = "Check `ONNIE_EMBEDDING_MODEL`, and that the hub is reachable."
        raise CheckFailedError(f"{error} {hint}") from error
    return f"{get_embedding_model()}."


def check_storage() -> str:
    bucket = settings.ONNIE_S3_BUCKET
    location = f"the bucket {bucket}" if bucket else "the data directory"
    try:
        default_storage.delete(default_storage.save("doctor", ContentFile(b"test")))
    except Exception as error:  # Each storage backend has its own exception classes.
        raise CheckFailedError(
            f"Cannot write to {location}: {collapse_whitespace(error)}"
        ) from error
    return f"In {location}."


def check_ocr() -> str:
    from workspaces.formats.documents import ocr

    if not ocr.is_installed():
        raise FeatureDisabledError(
            "To read scans and screenshots, install Tesseract: `apt install tesseract-ocr` or "
            "`brew install tesseract`. Each further language is a package, such as "
            "`tesseract-ocr-deu`."
        )
    languages = ocr.get_languages()
    if missing_languages := [name for name in languages if name not in ocr.list_installed_models()]:
        raise CheckFailedError(
            f"Tesseract has no data for {', '.join(missing_languages)}. Install it, as in "
            f"`apt install tesseract-ocr-{missing_languages[0]}`, or set `ONNIE_OCR_LANGUAGES`."
        )
    return f"Tesseract, for {', '.join(languages)}. `ONNIE_OCR_LANGUAGES` selects the languages."


def check_sandbox() -> str:
    if (result := sandbox.execute_code("6 * 7", {})).error:
        raise CheckFailedError(f"{result.error} Reinstall pydantic-monty.")
    return "It runs code."


def check_email() -> str:
    if not settings.SENDS_EMAIL:
        raise FeatureDisabledError("Set `EMAIL_URL` for password resets and Task notifications.")
    try:
        with mail.get_connection():
            return f"Through {settings.EMAIL_HOST}."
    except (SMTPException, OSError) as error:
        raise CheckFailedError(f"{collapse_whitespace(error)} Check `EMAIL_URL`.") from error


def check_single_sign_on() -> str:
    import httpx2

    if not (url := settings.ONNIE_OIDC_URL):
        raise FeatureDisabledError(
            "Set `ONNIE_OIDC_URL`, `ONNIE_OIDC_CLIENT_ID` and `ONNIE_OIDC_CLIENT_SECRET`."
        )
    try:
        discovery_url = url if "/.well-known/" in url else f"{url}/.well-known/openid-configuration"
        issuer = httpx2.get(discovery_url).raise_for_status().json()["issuer"]
    except (httpx2.HTTPError, ValueError, LookupError) as error:
        message = f"{url} returns no OpenID configuration. Check `ONNIE_OIDC_URL`."
        raise CheckFailedError(message) from error
    return f"{issuer}, which must allow {settings.ONNIE_URL}/oidc/sso/callback/."


def check_https() -> str:
    if settings.PUBLIC_URL.scheme != "https":
        raise FeatureDisabledError(
            "Before others use it, put a TLS proxy in front and set `ONNIE_URL`."
        )
    return f"{settings.ONNIE_URL}."


CHECKS: dict[str, Callable[[], str]] = {
    "Data directory": check_data_directory,
    "Database": check_database,
    "Valkey": check_broker,
    "Worker": check_worker,
    "Models": check_models,
    "Local model": check_local_model,
    "Embeddings": check_embeddings,
    "Files": check_storage,
    "OCR": check_ocr,
    "Sandbox": check_sandbox,
    "E-mail": check_email,
    "Single sign-on": check_single_sign_on,
    "HTTPS": check_https,
}
