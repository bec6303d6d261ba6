"""The pages and Tasks that link to a page.

Postgres generates `linked_page_ids` from each text, so every way of writing a row keeps it current.
"""

from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL

from workspaces.models import Page, Task

# The first condition lets the planner use the partial index of rows with links.
_LINKS_TO_PAGE_SQL = "linked_page_ids IS NOT NULL AND %s = ANY (linked_page_ids)"


def list_backlinks(page: Page, limit: int, *conditions: Q) -> list[Page | Task]:
    """Return the first `limit` items that the caller can read: pages, then Tasks, each by title."""
    link_condition = RawSQL(_LINKS_TO_PAGE_SQL, [page.id], output_field=BooleanField())
    items: list[Page | Task] = []
    for model in (Page, Task):
        items += (
            model.objects.filter(link_condition, *conditions)
            .filter(workspace=page.workspace_id, trashed_at=None)
            .exclude(pk=page.id)
            .only("workspace", "project", "title", "updated_at")
            .order_by("title", "id")[: limit - len(items)]
        )
    return items
