from django.http import HttpRequest

from engine.access import list_mcp_servers
from engine.integrations.status import list_features
from engine.models import Waiver
from workspaces.models import Member
from workspaces.views.base import Context, workspace_view


@workspace_view("workspace/tools.html")
def show_tools(request: HttpRequest, member: Member) -> Context:
    waivers = Waiver.objects.filter(user=member.user_id, server__workspace=member.workspace_id)
    waived_tools = set(waivers.values_list("tool", flat=True))
    return {
        "features": list_features(),
        "servers": list_mcp_servers(member),
        "waived_tools": waived_tools,
    }
