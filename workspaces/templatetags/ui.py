from datetime import datetime
from uuid import UUID

from django import template
from django.urls import reverse
from django.utils.html import format_html
from django.utils.timezone import localtime

from workspaces.access import filter_user_memberships
from workspaces.db.transactions import execute_prepared
from workspaces.models import Member
from workspaces.rendering import markdown, references

# `filter_unread_notices` as a prepared statement, since every page shows the count.
UNREAD_COUNT_SQL = """
    SELECT count(*) FROM (
        SELECT FROM workspaces_notices AS notice
        WHERE user_id = %s AND workspace_id = %s AND read_at IS NULL AND NOT EXISTS (
            SELECT FROM workspaces_tasks WHERE id = notice.task_id AND trashed_at IS NOT NULL
        ) AND NOT EXISTS (
            SELECT FROM workspaces_comments WHERE id = notice.comment_id AND trashed_at IS NOT NULL
        )
        LIMIT 100
    ) AS unread_notices
"""

register = template.Library()
register.filter("markdown", markdown.render_markdown)
register.filter("with_references", references.insert_placeholders)
register.filter("without_references", references.strip_references)
register.filter("memberships", filter_user_memberships)
register.simple_tag(references.render_icon, name="icon")


@register.filter("unread_count")
def format_unread_count(member: Member) -> str:
    [(unread_count,)] = execute_prepared(UNREAD_COUNT_SQL, member.user_id, member.workspace_id)
    return "99+" if unread_count > 99 else str(unread_count or "")


@register.filter("timestamp")
def render_timestamp(timestamp: datetime) -> str:
    """Render `timestamp` in the user's time zone. time_zone.js reformats it for their locale."""
    text = f"{localtime(timestamp):%Y-%m-%d %H:%M}"
    return format_html('<time datetime="{}">{}</time>', timestamp.isoformat(), text)


@register.simple_tag(takes_context=True, name="sidebar_link")
def render_sidebar_link(context: template.Context, url_name: str, label: str, icon: str) -> str:
    url = reverse(url_name, args=[context["member"].workspace_id])
    aria_current = "page" if context["request"].path.startswith(url) else "false"
    link = '<a class="item" href="{}" aria-current="{}">{} {}</a>'
    return format_html(link, url, aria_current, references.render_icon(icon), label)


@register.simple_block_tag(name="cards")
def render_enclosed_cards(content: str, workspace_id: UUID) -> str:
    """`{% cards workspace_id %}…{% endcards %}` loads all enclosed references in one batch."""
    return references.render_cards(content, workspace_id)
