from typing import Any

from django.core.management import CommandError, CommandParser, call_command

from engine.evaluations.cases import MEMORY_CATEGORY
from engine.learning.compaction import compact_member_memory
from engine.models import Tier
from onnie.management.base import ServicesCommand
from workspaces.access import filter_user_memberships
from workspaces.db.transactions import open_user_transaction
from workspaces.models import User


class Command(ServicesCommand):
    help = "Scores how well the model learns, or compacts everyone's memory now."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("task", choices=["evaluate", "compact"])
        parser.add_argument("--tier", choices=Tier.values, default=Tier.FAST, help="to evaluate")

    def handle(self, *args: Any, task: str, tier: str, **options: Any) -> None:
        if task == "compact":
            return self.compact_all_members()
        call_command("eval", category=[MEMORY_CATEGORY], tier=tier)
        return None

    def compact_all_members(self) -> None:
        results = []
        for user in list(User.objects.all()):
            with open_user_transaction(user.id):
                members = list(filter_user_memberships(user))
            results += [compact_member_memory(member.id, user.id) for member in members]
        self.stdout.write(f"Compacted the memory of {sum(results)} of {len(results)} members.")
        if not all(results):
            raise CommandError("For the rest, no model answered or the budget is used up.")
