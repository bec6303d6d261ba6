"""Finds the items that an earlier import created from the same wiki."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import batched
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID, uuid5

from django.db.models import UUIDField
from django.db.models.functions import Coalesce

from workspaces.access import filter_untrashed
from workspaces.actions.undo import filter_by_ids
from workspaces.formats.archives.types import ArchiveFormat, ImportPlan, ItemKind
from workspaces.models import ArchiveJob, File, ImportedItem, Member, Page, Project, Table, Task

ITEM_MODELS: dict[ItemKind, Any] = {
    ItemKind.PROJECT: Project,
    ItemKind.TASK: Task,
    ItemKind.PAGE: Page,
    ItemKind.TABLE: Table,
    ItemKind.FILE: File,
}
# The other formats have ids that are unique across wikis.
PATH_BASED_FORMATS = (ArchiveFormat.DIRECTORY, ArchiveFormat.OBSIDIAN)
MIN_SHARED_PATHS = 3
LOOKUP_BATCH_SIZE = 5000


@dataclass(frozen=True)
class Match:
    """An existing item. Only `item_id` is set if it is the original of an exported item."""

    item_id: UUID
    imported_item_id: int | None = None
    digest: str = ""
    item_version: UUID | None = None


class ItemMatcher:
    """`matches` is keyed by `source_id`. Create it in a transaction."""

    def __init__(self, actor: Member, job: ArchiveJob, plan: ImportPlan) -> None:
        self._actor, self._job, self._plan = actor, job, plan
        self._scope_id: UUID = job.project_id or job.workspace_id
        wiki_name = plan.root_name or PurePosixPath(job.file_name).stem
        self.wiki_name_hash = uuid5(self._scope_id, wiki_name.casefold())
        rows_by_wiki = self._load_imported_items()
        self.wiki_id = self._select_wiki(rows_by_wiki)
        matches = {
            source_id: Match(row["item_id"], row["id"], row["digest"], row["item_version"])
            for source_id, row in rows_by_wiki[self.wiki_id].items()
        }
        self.matches = self._filter_updatable(matches, is_original=False)
        if plan.format == ArchiveFormat.ONNIE:
            source_ids = (planned_item.item.source_id for planned_item in plan.items)
            originals = {source_id: Match(source_id) for source_id in source_ids}
            self.matches = self._filter_updatable(originals, is_original=True) | self.matches

    def get_source_key(self, source_id: UUID) -> UUID:
        return uuid5(self._scope_id, source_id.bytes)

    def _load_imported_items(self) -> defaultdict[UUID, dict[UUID, Any]]:
        """Return the latest row for each wiki and `source_id`."""
        source_ids = {
            self.get_source_key(planned_item.item.source_id): planned_item.item.source_id
            for planned_item in self._plan.items
        }
        rows = ImportedItem.objects.filter(workspace=self._actor.workspace_id).order_by("id")
        fields = ["id", "source_key", "wiki_id", "wiki_name_hash", "digest", "item_version"]
        item_id = Coalesce(*map(str, ItemKind), output_field=UUIDField())
        rows_by_wiki: defaultdict[UUID, dict[UUID, Any]] = defaultdict(dict)
        for source_keys in batched(source_ids, LOOKUP_BATCH_SIZE, strict=False):
            matching_rows = rows.filter(source_key__in=source_keys)
            for row in matching_rows.values(*fields, item_id=item_id):
                rows_by_wiki[row["wiki_id"]][source_ids[row["source_key"]]] = row
        return rows_by_wiki

    def _select_wiki(self, rows_by_wiki: dict[UUID, dict[UUID, Any]]) -> UUID:
        """Two unrelated directories may both have a README.md, so one shared path is no proof."""
        if self._plan.format not in PATH_BASED_FORMATS:
            return uuid5(self._scope_id, self._plan.format)
        digests = {planned_item.digest for planned_item in self._plan.items}
        for wiki_id, rows in sorted(rows_by_wiki.items(), key=lambda pair: -len(pair[1])):
            wiki_keys = ImportedItem.objects.filter(wiki_id=wiki_id).values("source_key")
            has_overlap = 2 * len(rows) >= min(len(self._plan.items), wiki_keys.distinct().count())
            has_evidence = len(rows) >= MIN_SHARED_PATHS or any(
                row["wiki_name_hash"] == self.wiki_name_hash or row["digest"] in digests
                for row in rows.values()
            )
            if has_overlap and has_evidence:
                return wiki_id
        return uuid5(self._job.id, "wiki")

    def _filter_updatable(
        self, matches: dict[UUID, Match], *, is_original: bool
    ) -> dict[UUID, Match]:
        """Omit trashed items, and those that an import into one project must leave alone.

        Those are items that left a private project, and originals in another project.
        """
        project = self._job.project
        updatable_matches = {}
        for kind, model in ITEM_MODELS.items():
            source_ids = {
                matches[planned_item.item.source_id].item_id: planned_item.item.source_id
                for planned_item in self._plan.items
                if planned_item.item.kind == kind and planned_item.item.source_id in matches
            }
            items = filter_untrashed(model, self._actor) & filter_by_ids(model, source_ids)
            if project and (project.is_private or is_original):
                items = items.filter(**{"pk" if model is Project else "project": project.id})
            for item_id in items.values_list("pk", flat=True):
                updatable_matches[source_ids[item_id]] = matches[source_ids[item_id]]
        return updatable_matches
