"""The one-time link to the first-run page."""

from django.utils.crypto import salted_hmac

from workspaces.models import User

# `onnie demo` creates this account if there is none. It must not invalidate the first-run link.
DEMO_EMAIL = "demo@example.com"


def is_set_up() -> bool:
    accounts = User.objects.filter(evaluation_id=None)
    return accounts.exclude(email=DEMO_EMAIL, is_superuser=False).exists()


def get_first_run_token() -> str | None:
    """Return the link's secret, or None once an account exists."""
    if is_set_up():
        return None
    return salted_hmac("onnie.first_run", "link", algorithm="sha256").hexdigest()[:32]


def get_first_run_path() -> str | None:
    token = get_first_run_token()
    return token and f"/setup/{token}/"
