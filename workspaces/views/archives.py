from django.http import HttpRequest

from workspaces.access import filter_archive_jobs
from workspaces.formats.archives.types import LIMITS_MESSAGE, MAX_ARCHIVE_BYTES
from workspaces.models import ArchiveJobKind, Member
from workspaces.views.base import Context, workspace_view

MAX_LISTED_JOBS = 10


@workspace_view("workspace/archives.html")
def show_archives(request: HttpRequest, member: Member) -> Context:
    jobs_by_name = {
        f"{kind}s": filter_archive_jobs(member, kind).select_related("project")[:MAX_LISTED_JOBS]
        for kind in ArchiveJobKind
    }
    return {**jobs_by_name, "max_bytes": MAX_ARCHIVE_BYTES, "limits_message": LIMITS_MESSAGE}
