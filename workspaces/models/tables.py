from typing import Any

from django.db import models
from django.db.models import DO_NOTHING

from workspaces.formats.cells import Column
from workspaces.models.base import Entity, Item, build_trash_index
from workspaces.models.projects import ProjectItem


class Table(ProjectItem):
    name = models.CharField(max_length=200)
    # Includes removed columns, whose cells are retained so that they can be restored.
    layout = models.JSONField(default=list, blank=True)
    child_relations = ("records",)

    class Meta:
        db_table = "workspaces_tables"
        constraints = [
            models.UniqueConstraint(fields=["workspace", "id"], name="table_in_workspace")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def all_columns(self) -> list[Column]:
        return [Column(**column) for column in self.layout]

    @property
    def columns(self) -> list[Column]:
        return [column for column in self.all_columns if not column.removed]


class Record(Item):
    table = models.ForeignKey(
        Table, DO_NOTHING, db_constraint=False, db_index=False, related_name="records"
    )
    number = models.PositiveIntegerField(help_text="Its place in the order of adding.")
    # Keyed by column key, so that a rename updates no record. Empty cells are omitted.
    cells = models.JSONField(default=dict, blank=True)

    class Meta:
        db_table = "workspaces_records"
        constraints = [
            # The included columns allow index-only scans for counting and paging.
            models.UniqueConstraint(
                fields=["table", "number"], include=["workspace", "trashed_at"], name="record_order"
            )
        ]
        indexes = [build_trash_index("trashed_records")]

    def __str__(self) -> str:
        return f"Row {self.number} of {self.table}"

    def get_absolute_url(self) -> str:
        return f"{self.table.get_absolute_url()}?record={self.id}"

    def get_values(self, columns: list[Column]) -> dict[str, Any]:
        return {column.name: self.cells.get(column.key) for column in columns}


class TableImport(Entity):
    """What one import wrote, kept so that the user who ran it can undo it."""

    workspace = models.ForeignKey(
        "workspaces.Workspace", DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    table = models.ForeignKey(Table, DO_NOTHING, db_constraint=False, related_name="+")
    user = models.ForeignKey("workspaces.User", DO_NOTHING, db_constraint=False, related_name="+")
    file_name = models.CharField(max_length=200)
    created_table = models.BooleanField()
    counts = models.JSONField()
    # A list of `Write`, as gzipped JSON: a large import can exceed the size limit of jsonb.
    writes = models.BinaryField()

    class Meta:
        db_table = "workspaces_table_imports"
