"""Shared helpers for the import and export endpoints of bots and skills."""

from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from rest_framework import parsers, serializers
from rest_framework.decorators import action

from engine.formats.front_matter import MAX_BYTES


class MarkdownFileSerializer(serializers.Serializer[Any]):
    file = serializers.FileField()

    def validate_file(self, file: Any) -> Any:
        return file.read(MAX_BYTES + 1)


import_action = action(
    detail=False,
    methods=["post"],
    url_path="import",
    parser_classes=[parsers.MultiPartParser],
    serializer_class=MarkdownFileSerializer,
)


def build_download_response(text: str, name: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(text, "text/markdown; charset=utf-8", headers=headers)
