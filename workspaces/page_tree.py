"""Queries over nested pages. A subtree is always in one project, so a reader sees all of it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, QuerySet, Window
from django.db.models.expressions import RawSQL
from django.db.models.functions import Lower, RowNumber

from workspaces.db.transactions import execute_query
from workspaces.models import Page
from workspaces.models.projects import MAX_PAGE_DEPTH

SIBLING_ORDER = (Lower("title"), "id")
_TREE_FIELDS = ("workspace", "project", "parent", "title", "updated_at")
# One row per level: a join per page gets a quadratic plan while an import has left no statistics.
# In both queries, the depth bound ends the recursion even on a cycle that was written with SQL.
_LEVELS_SQL = f"""
    WITH RECURSIVE levels AS (
        SELECT ARRAY[%s::uuid] AS ids, 1 AS depth
        UNION ALL
        SELECT ARRAY(SELECT id FROM workspaces_pages WHERE parent_id = ANY (ids)), depth + 1
        FROM levels WHERE cardinality(ids) > 0 AND depth <= {MAX_PAGE_DEPTH}
    )
"""
_ANCESTOR_IDS_SQL = f"""
    WITH RECURSIVE ancestors AS (
        SELECT %s::uuid AS id, 1 AS depth
        UNION ALL
        SELECT (SELECT parent_id FROM workspaces_pages WHERE id = ancestors.id), depth + 1
        FROM ancestors WHERE id IS NOT NULL AND depth < {MAX_PAGE_DEPTH}
    ) SELECT array_agg(id) FROM ancestors
"""


@dataclass(frozen=True)
class TreeNode:
    page: Page
    subpage_count: int
    children: list[TreeNode]  # Empty unless the node is expanded.


def list_descendant_ids(page_id: UUID) -> list[UUID]:
    rows = execute_query(f"{_LEVELS_SQL} SELECT unnest(ids) FROM levels WHERE depth > 1", page_id)
    return [id for (id,) in rows]


def filter_descendants(page_id: UUID) -> QuerySet[Page]:
    """Return the pages at any depth below `page_id`, including trashed ones."""
    return Page.objects.filter(pk__in=list_descendant_ids(page_id))


def count_descendants(page_id: UUID) -> int:
    return filter_descendants(page_id).filter(trashed_at=None).count()


def get_subtree_height(page_id: UUID) -> int:
    """Return the number of levels from `page_id` to its deepest descendant, trashed or not."""
    sql = f"{_LEVELS_SQL} SELECT max(depth) FROM levels WHERE cardinality(ids) > 0"
    [(height,)] = execute_query(sql, page_id)
    return int(height)


def list_ancestors(page: Page) -> list[Page]:
    """Return the ancestors of `page`, the top-level one first, without their text."""
    if not (parent_id := page.parent_id):
        return []
    ids = RawSQL(f"SELECT unnest(({_ANCESTOR_IDS_SQL}))", [parent_id])
    pages_by_id = {row.id: row for row in Page.objects.filter(pk__in=ids).only(*_TREE_FIELDS)}
    ancestors: list[Page] = []
    while parent_id and (ancestor := pages_by_id.pop(parent_id, None)):
        ancestors.insert(0, ancestor)
        parent_id = ancestor.parent_id
    return ancestors


def filter_subpages(*parent_ids: UUID) -> QuerySet[Page]:
    """Return the untrashed children of `parent_ids`, without their text."""
    subpages = Page.objects.filter(parent__in=parent_ids, trashed_at=None)
    return subpages.only(*_TREE_FIELDS).order_by(*SIBLING_ORDER)


def build_tree(
    roots: Sequence[Page], expanded_ids: Collection[UUID], max_children: int
) -> list[TreeNode]:
    """Return a node per root, with the first `max_children` below each of `expanded_ids`."""
    sibling_number = Window(RowNumber(), partition_by="parent", order_by=SIBLING_ORDER)
    numbered_subpages = filter_subpages(*expanded_ids).annotate(sibling_number=sibling_number)
    subpages = list(numbered_subpages.filter(sibling_number__lte=max_children))
    subpages_by_parent_id = defaultdict(list)
    for subpage in subpages:
        subpages_by_parent_id[subpage.parent_id].append(subpage)
    all_children = filter_subpages(*(page.id for page in [*roots, *subpages]))
    subpage_counts = dict(all_children.order_by().values_list("parent").annotate(Count("id")))

    def build_node(page: Page) -> TreeNode:
        children = [build_node(child) for child in subpages_by_parent_id.pop(page.id, [])]
        return TreeNode(page, subpage_counts.get(page.id, 0), children)

    return [build_node(root) for root in roots]
