import secrets
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db import transaction
from django.db.models import F
from django.db.models.lookups import Exact
from django.urls import reverse

from engine.actions.workspaces import provision_workspace
from onnie.management.base import ServicesCommand
from onnie.setup.demo import content
from onnie.setup.demo.populate import populate_workspace
from onnie.setup.first_run.link import DEMO_EMAIL
from workspaces.access import filter_user_memberships
from workspaces.actions.accounts import create_account
from workspaces.core.text import sanitize_text
from workspaces.db.transactions import open_user_transaction
from workspaces.models import User


class Command(ServicesCommand):
    help = "Adds a sample workspace with projects, pages, tables, Tasks and skills."

    def add_arguments(self, parser: CommandParser) -> None:
        help_text = "its admin; by default the operator or the first account"
        parser.add_argument("--email", type=sanitize_text, help=help_text)

    @transaction.atomic
    def handle(self, *args: Any, **options: Any) -> None:
        user = self.get_or_create_owner(options["email"])
        with open_user_transaction(user.id):
            member = filter_user_memberships(user).filter(workspace__name=content.WORKSPACE).first()
            if member is None:
                populate_workspace(member := provision_workspace(user=user, name=content.WORKSPACE))
        path = reverse("board", args=[member.workspace_id])
        self.stdout.write(f"{user.email} has the sample workspace {content.WORKSPACE}, at {path}")

    def get_or_create_owner(self, email: str | None) -> User:
        is_demo = Exact(F("email"), DEMO_EMAIL)
        accounts = User.objects.filter(evaluation_id=None)
        accounts = accounts.order_by("-is_superuser", is_demo, "created_at")
        if user := (accounts.filter(email=email.strip().lower()) if email else accounts).first():
            return user
        if email:
            raise CommandError(f"There is no account {email}. Create it with onnie adduser.")
        password = secrets.token_urlsafe(12)
        self.stdout.write(f"Log in as {DEMO_EMAIL} with the password {password}")
        return create_account(email=DEMO_EMAIL, password=password, name="Demo")
