from uuid import UUID

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from workspaces.access import (
    filter_api_tokens,
    filter_user_memberships,
    filter_workspace_members,
    get_for_update,
)
from workspaces.actions.audit import record_account_entry
from workspaces.actions.members import remove_member
from workspaces.core.errors import ConflictError
from workspaces.core.tokens import generate_secret, hash_secret
from workspaces.db.transactions import open_user_transaction
from workspaces.models import ApiToken, AuditAction, User
from workspaces.realtime.event_loop import recheck_sockets
from workspaces.schedules import validate_time_zone
from workspaces.time_zones import resolve_alias


def create_account(
    *,
    email: str,
    password: str | None,
    name: str = "",
    operator: bool = False,
    is_verified: bool = True,
) -> User:
    """The caller must be authorised already: by invitation, first-run link or command line."""
    if password is not None:
        validate_password(password)
    try:
        with transaction.atomic():
            return User.objects.create_user(
                email, password, name, is_superuser=operator, email_is_proven=is_verified
            )
    except IntegrityError as error:
        raise ConflictError("An account with this e-mail exists already. Log in to it.") from error


@transaction.atomic
def create_api_token(*, user: User, name: str) -> tuple[ApiToken, str]:
    secret = generate_secret("onnie_")
    token = ApiToken(user=user, name=name.strip(), digest=hash_secret(secret))
    token.validate()
    token.save()
    _record_token_entry(user, AuditAction.TOKEN_CREATED, token)
    return token, secret


@transaction.atomic
def revoke_api_token(*, user: User, token_id: UUID) -> None:
    token = get_for_update(filter_api_tokens(user), token_id)
    _record_token_entry(user, AuditAction.TOKEN_REVOKED, token)
    token.delete()
    recheck_sockets(user.id)


def _record_token_entry(user: User, action: AuditAction, token: ApiToken) -> None:
    """The token's name is omitted: it is private, and may refer to a private project."""
    details = f"token {str(token.id)[:8]}"
    record_account_entry(user, action, target_id=token.id, target=user.email, details=details)


def rename_account(*, user: User, name: str) -> None:
    user.name = name.strip()
    user.validate()
    user.save(update_fields=["name"])


def set_time_zone(*, user: User, time_zone: str) -> None:
    validate_time_zone(time_zone)
    user.time_zone, user.has_time_zone = time_zone, True
    user.save(update_fields=["time_zone", "has_time_zone"])


def set_initial_time_zone(*, user: User, time_zone: str) -> None:
    """Store the `time_zone` that a browser reports, unless `user` has one already."""
    validate_time_zone(time_zone)
    users_without_zone = User.objects.filter(pk=user.id, has_time_zone=False)
    users_without_zone.update(time_zone=resolve_alias(time_zone), has_time_zone=True)
    user.refresh_from_db(fields=["time_zone", "has_time_zone"])


def mark_email_verified(user: User) -> None:
    """Also revoke the password and tokens, since someone else may have created the account."""
    if user.email_is_proven:
        return
    with open_user_transaction(user.id):
        for token in filter_api_tokens(user):
            revoke_api_token(user=user, token_id=token.id)
        user.set_unusable_password()
        user.email_is_proven = True
        user.save()
        recheck_sockets(user.id)


@transaction.atomic
def delete_account(*, user: User, email: str) -> None:
    """Delete `user` with their chats, files and memories. Shared content stays, anonymised."""
    if email.strip().lower() != user.email:
        raise ValidationError("To confirm, give the e-mail address of your account.")
    for member in list(filter_user_memberships(user)):
        if filter_workspace_members(member).exclude(pk=member.pk).exists():
            remove_member(actor=member, member_id=member.id)
        else:
            member.workspace.delete()
    recheck_sockets(user.id)
    user.delete()
