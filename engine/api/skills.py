from uuid import UUID

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.actions import skills
from engine.api.markdown_files import build_download_response, import_action
from engine.formats import skill_md
from engine.models import Skill
from workspaces.api.items import VERSION_FIELDS, ItemViewSet, TextField, VersionedSerializer


class SkillSerializer(VersionedSerializer):
    body = TextField()

    class Meta:
        model = Skill
        fields = ["id", "key", "name", "description", "keywords", "body", *VERSION_FIELDS]


class SkillViewSet(ItemViewSet):
    serializer_class = SkillSerializer
    queryset = Skill.objects.none()
    create_action, update_action = skills.create_skill, skills.update_skill

    @extend_schema(responses={201: SkillSerializer})
    @import_action
    def import_file(self, request: Request, workspace_id: UUID) -> Response:
        """From a SKILL.md. A skill with the same key gets it as a new version."""
        skill = skills.import_skill(actor=self.member, file=self.parse_body()["file"])
        return Response(SkillSerializer(skill).data, 201)

    @extend_schema(responses={(200, "text/markdown"): str})
    @action(detail=True, url_path="export", url_name="export")
    def export_skill(self, request: Request, **_: UUID) -> HttpResponse:
        return build_download_response(skill_md.serialize_skill(self.get_object()), "SKILL.md")
