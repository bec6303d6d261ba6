from typing import Any

from django.core.management import CommandError, CommandParser

from engine.actions.workspaces import provision_workspace
from onnie.management.base import ServicesCommand
from workspaces.actions.accounts import create_account, create_api_token
from workspaces.actions.audit import record_member_entry
from workspaces.actions.members import add_member
from workspaces.core.text import sanitize_text
from workspaces.db.transactions import (
    execute_query,
    open_operator_transaction,
    open_user_transaction,
)
from workspaces.models import AuditAction, Member, Role, User, Workspace


class Command(ServicesCommand):
    help = "Creates an account, and the workspace if it is new. The last line is an API token."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--email", required=True, type=sanitize_text)
        parser.add_argument(
            "--workspace", required=True, type=sanitize_text, help="its name, or its id"
        )
        parser.add_argument("--role", required=True, choices=Role.values)
        parser.add_argument("--password", help="without one, the account has only the API")
        parser.add_argument("--name", default="")

    def handle(self, *args: Any, **options: Any) -> None:
        with open_operator_transaction():
            self.add_user(options)

    def add_user(self, options: dict[str, Any]) -> None:
        # Without the lock, two concurrent commands would each create the workspace.
        execute_query("SELECT pg_advisory_xact_lock(hashtext('onnie adduser'))")
        email, password = options["email"].strip().lower(), options["password"]
        user = User.objects.filter(email=email).first()
        if user and password and not user.check_password(password):
            raise CommandError(f"{email} exists with another password. Omit --password.")
        user = user or create_account(email=email, password=password, name=options["name"])
        member = join_workspace(user, options["workspace"].strip(), Role(options["role"]))
        with open_user_transaction(user.id):
            _, secret = create_api_token(user=user, name="Command line")
        self.stdout.write(f"{email} is now {member.role} of {member.workspace.name}. API token:")
        self.stdout.write(secret)


def join_workspace(user: User, name: str, role: Role) -> Member:
    matches = execute_query("SELECT * FROM onnie.workspaces_called(%s)", name)
    if not matches:
        with open_user_transaction(user.id):
            return provision_workspace(user=user, name=name, role=role)
    if len(matches) > 1:
        ids = ", ".join(str(workspace_id) for workspace_id, _ in matches)
        raise CommandError(f"Several workspaces are called {name}. Pass one of these ids: {ids}")
    [(workspace_id, member_user_id)] = matches
    with open_user_transaction(member_user_id):
        if Member.objects.filter(workspace_id=workspace_id, user=user).exists():
            raise CommandError(f"{user.email} is in {name} already.")
        member = add_member(workspace=Workspace.objects.get(pk=workspace_id), user=user, role=role)
        record_member_entry(member, AuditAction.MEMBER_ADDED, member, role)
        return member
