from collections.abc import Callable, Iterable
from itertools import accumulate, takewhile
from typing import Any

import msgspec
from django.db.models import BigIntegerField, Func, JSONField, QuerySet, TextField, Value
from django.db.models.functions import Cast, Coalesce
from rest_framework import pagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

PageReader = Callable[[int, int], list[Any]]  # Takes an offset and a limit.
MAX_RESULTS_BYTES = 4 * 2**20


def build_row_size(queryset: QuerySet[Any]) -> Any:
    """Return an expression for the bytes in the text and JSON columns that `queryset` loads."""
    names, are_deferred = queryset.query.deferred_loading
    row_size_bytes: Any = Value(0, BigIntegerField())
    for field in queryset.model._meta.concrete_fields:
        if isinstance(field, TextField | JSONField) and (field.name in names) != are_deferred:
            field_size_bytes = Func(Cast(field.name, TextField()), function="octet_length")
            row_size_bytes += Coalesce(field_size_bytes, 0, output_field=BigIntegerField())
    return row_size_bytes


def count_rows_within_limit(sizes: Iterable[int]) -> int:
    """Count the leading rows that fit in `MAX_RESULTS_BYTES`. The first row always fits."""
    totals = takewhile(lambda total: total <= MAX_RESULTS_BYTES, accumulate(sizes))
    return max(1, len(list(totals)))


class Pagination(pagination.LimitOffsetPagination):
    """Returns `{"results", "next"}`. Fetches one extra row instead of running a count query.

    A page also ends at a byte limit: first by the rows' sizes in Postgres, so that no more are
    loaded, and then by the size of their JSON.
    """

    default_limit = 200
    max_limit = 1000

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        all_sizes = queryset.prefetch_related(None).values_list(build_row_size(queryset), flat=True)
        sizes = self.read_page(lambda start, limit: list(all_sizes[start : start + limit]), request)
        return (
            list(queryset[self.start : self.start + count_rows_within_limit(sizes)])
            if sizes
            else []
        )

    def read_page(self, read_rows: PageReader, request: Request) -> list[Any]:
        limit = self.get_limit(request) or self.default_limit
        self.start, self.url = min(self.get_offset(request), 2**31), request.build_absolute_uri()
        rows = read_rows(self.start, limit + 1)
        self.fetched_count = len(rows)
        return rows[:limit]

    def get_paginated_response(self, data: Any) -> Response:
        sizes = (len(msgspec.json.encode(row, enc_hook=str)) + len(",") for row in data)
        results = data[: count_rows_within_limit(sizes)]
        next_url = None
        if self.fetched_count > len(results):
            next_url = replace_query_param(self.url, "offset", self.start + len(results))
        return Response({"results": results, "next": next_url})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        next_url = {"type": "string", "format": "uri", "nullable": True}
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": next_url},
        }
