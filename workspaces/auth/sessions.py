"""Django's session store and allauth's backend, with their per-request queries prepared."""

from typing import Any

from allauth.account.auth_backends import AuthenticationBackend
from django.contrib.sessions.backends import db

from workspaces.db.prepared import fetch_instances
from workspaces.db.transactions import execute_prepared
from workspaces.models import User


class SessionStore(db.SessionStore):
    def __init__(self, session_key: str | None = None) -> None:
        # A cookie can hold a NUL, which Postgres rejects.
        super().__init__(session_key if session_key and session_key.isalnum() else None)

    def load(self) -> dict[str, Any]:
        rows = execute_prepared(
            "SELECT session_data FROM django_session"
            " WHERE session_key = %s AND expire_date > statement_timestamp()",
            self.session_key,
        )
        return self.decode(rows[0][0]) if rows else super().load()  # That discards the key.


class Backend(AuthenticationBackend):  # type: ignore[misc]
    def get_user(self, user_id: Any) -> User | None:
        return next(iter(fetch_instances(User, "WHERE id = %s", user_id)), None)
