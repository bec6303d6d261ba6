"""Client errors, in addition to Django's Http404, PermissionDenied and ValidationError."""

from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError


class ConflictError(ValidationError):
    """The request is valid, but the resource's current state does not allow it."""


class StaleVersionError(ConflictError):
    """An update was based on an outdated version. `current_item` is the stored item."""

    def __init__(self, current_item: Any) -> None:
        super().__init__(f"“{current_item}” was changed after you opened it. Nothing was saved.")
        self.current_item = current_item


class RedactableConflictError(ConflictError):
    """Undo would destroy a later edit, but `remove_text` can remove the write's text alone."""


class SizeLimitError(ValidationError):
    """A size limit was exceeded."""


class RateLimitError(ValidationError):
    """A rate limit was reached."""


class ReadOnlyRoleError(PermissionDenied):
    def __init__(self) -> None:
        super().__init__("Viewers can read and chat, but cannot change what the workspace shares.")


class ApprovalRequiredError(PermissionDenied):
    """A restricted run needs its owner's approval for `action`."""

    def __init__(self, action: str) -> None:
        super().__init__("This run has a plain member's rights, since others wrote its text.")
        self.action = action


def format_error(error: ValidationError) -> str:
    return " ".join(error.messages)
