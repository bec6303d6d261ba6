from django.http import HttpRequest

from workspaces.access import filter_untrashed
from workspaces.models import File, Member
from workspaces.views.base import Context, workspace_view
from workspaces.views.projects import paginate_recent_items


@workspace_view("files/list.html")
def list_files(request: HttpRequest, member: Member) -> Context:
    return {"result_page": paginate_recent_items(request, filter_untrashed(File, member))}
