from uuid import UUID

from django.http import HttpResponse
from django.utils.text import slugify
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.actions import bots
from engine.api.markdown_files import build_download_response, import_action
from engine.formats import bot_md
from engine.models import Bot
from workspaces.api.items import VERSION_FIELDS, ItemViewSet, TextField, VersionedSerializer


class BotSerializer(VersionedSerializer):
    onnie_md = TextField()

    class Meta:
        model = Bot
        fields = ["id", "is_superagent", *bots.BotFields.__annotations__, *VERSION_FIELDS]
        read_only_fields = ["is_superagent"]


class BotViewSet(ItemViewSet):
    serializer_class = BotSerializer
    queryset = Bot.objects.none()
    create_action, update_action = bots.create_bot, bots.update_bot

    def destroy(self, request: Request, **_: UUID) -> Response:
        """Move it to the trash, and unassign its open Tasks."""
        bots.delete_bot(actor=self.member, bot_id=self.kwargs["id"])
        return Response(status=204)

    @extend_schema(responses={201: BotSerializer})
    @import_action
    def import_file(self, request: Request, workspace_id: UUID) -> Response:
        """From Markdown with front matter. A bot of the same name gets it as a new version."""
        bot = bots.import_bot(actor=self.member, file=self.parse_body()["file"])
        return Response(BotSerializer(bot).data, 201)

    @extend_schema(responses={(200, "text/markdown"): str})
    @action(detail=True, url_path="export", url_name="export")
    def export_bot(self, request: Request, **_: UUID) -> HttpResponse:
        bot = self.get_object()
        stem = slugify(bot.name, allow_unicode=True) or "bot"
        return build_download_response(bot_md.serialize_bot(bot), f"{stem}.md")
