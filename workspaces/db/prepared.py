"""Explicit SQL for the statements of a chat turn. Everything else uses the ORM.

The ORM takes longer to build such a statement, and Postgres to plan it with its policies, than
either takes to run it. Here each connection plans a statement once.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model
from django.http import Http404

from workspaces.db.transactions import execute_prepared


class Select:
    """A query in which `{alias}` stands for the columns of the model passed as `alias`."""

    def __init__(self, sql: str, *, defer: Collection[str] = (), **models: type[Model]) -> None:
        """`defer` has the columns to leave out, as `alias.column`."""
        self._fields = {
            (alias, model): [
                field
                for field in model._meta.concrete_fields
                if f"{alias}.{field.column}" not in defer
            ]
            for alias, model in models.items()
        }
        self._sql = sql.format_map(
            {
                alias: ", ".join(f'{alias}."{field.column}"' for field in fields)
                for (alias, _), fields in self._fields.items()
            }
        )

    def fetch(self, *parameters: Any) -> list[tuple[Any, ...]]:
        """Each row has an instance (or None) for each model, followed by any other columns."""
        rows = map(iter, execute_prepared(self._sql, *parameters))
        return [(*self._build_instances(values), *values) for values in rows]

    def _build_instances(self, row: Iterator[Any]) -> Iterator[Model | None]:
        connection = connections[DEFAULT_DB_ALIAS]
        for (_, model), fields in self._fields.items():
            values = [
                field.from_db_value(value, None, connection)
                if hasattr(field, "from_db_value")
                else value
                for field, value in zip(fields, row, strict=False)
            ]
            names = [field.attname for field in fields]
            is_missing = all(value is None for value in values)  # From a LEFT JOIN.
            yield None if is_missing else model.from_db(DEFAULT_DB_ALIAS, names, values)


def fetch_instances[M: Model](model: type[M], clauses: str, *parameters: Any) -> list[M]:
    """Run `SELECT … FROM` the table of `model`, followed by `clauses`."""
    return [instance for (instance,) in _build_select(model, clauses).fetch(*parameters)]


@cache
def _build_select(model: type[Model], clauses: str) -> Select:
    return Select(f"SELECT {{item}} FROM {model._meta.db_table} AS item {clauses}", item=model)


def get_first_or_404[Row](rows: list[Row]) -> Row:
    if not rows:
        raise Http404
    return rows[0]


class WriteStatement(NamedTuple):
    sql: str
    parameters: tuple[Any, ...]


def build_inserts(rows: Iterable[Model]) -> list[WriteStatement]:
    """Return one INSERT per model in `rows`. All field values must be JSON-serialisable."""
    values_by_model = defaultdict(list)
    for row in rows:
        fields = row._meta.concrete_fields
        values_by_model[type(row)].append(
            {model_field.column: getattr(row, model_field.attname) for model_field in fields}
        )
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return [
        WriteStatement(_build_insert_sql(model), (_encode_json(values),))
        for model, values in values_by_model.items()
    ]


def build_update(row: Model, changes: dict[str, Any], *assignments: str) -> WriteStatement:
    """`changes` maps columns to JSON-serialisable values. `assignments` are SQL fragments."""
    table, columns = row._meta.db_table, ", ".join(f'"{name}"' for name in changes)
    json_assignment = (
        f"({columns}) = (SELECT {columns} FROM json_populate_record(NULL::{table}, %s))"
    )
    sql = f"UPDATE {table} SET {', '.join([json_assignment, *assignments])} WHERE id = %s"
    return WriteStatement(sql, (_encode_json(changes), row.pk))


def execute_writes(*writes: WriteStatement) -> list[tuple[Any, ...]]:
    """Execute `writes` as one statement, so none of them sees the effects of another.

    Return the rows of the last one, if it has a RETURNING clause.
    """
    if not writes:
        return []
    *cte_statements, last_statement = (statement.sql for statement in writes)
    ctes = ", ".join(f"write_{index} AS ({sql})" for index, sql in enumerate(cte_statements))
    return execute_prepared(
        f"WITH {ctes} {last_statement}" if cte_statements else last_statement,
        *(parameter for write in writes for parameter in write.parameters),
    )


@cache
def _build_insert_sql(model: type[Model]) -> str:
    table = model._meta.db_table
    columns = ", ".join(f'"{field.column}"' for field in model._meta.concrete_fields)
    source = f"json_populate_recordset(NULL::{table}, %s)"
    return f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {source}"


def _encode_json(values: Any) -> str:
    return msgspec.json.encode(values, enc_hook=str).decode()
