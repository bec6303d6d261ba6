"""The list of members in a prompt, with a size limit that is independent of the team's size."""

from workspaces.core.text import limit_lines
from workspaces.db.transactions import execute_prepared
from workspaces.models import Member, User

MAX_LIST_BYTES = 800
MAX_LISTED_MEMBERS = 25
_MEMBERS_SQL = f"""
    SELECT name, email, role, count(*) OVER () FROM workspaces_members AS member
    JOIN workspaces_users AS account ON account.id = member.user_id
    WHERE workspace_id = %s ORDER BY member.created_at, member.id LIMIT {MAX_LISTED_MEMBERS}
"""


def build_member_list(member: Member) -> str:
    """Return untrusted text. It is not cached, because no cache version covers names and roles."""
    rows = execute_prepared(_MEMBERS_SQL, member.workspace_id)
    all_lines = (
        f"- {' '.join(User(name=name, email=email).display_name.split())}, {email}, {role}"
        for name, email, role, _ in rows
    )
    lines, member_count = limit_lines(all_lines, MAX_LIST_BYTES), rows[0][-1] if rows else 0
    if omitted_count := member_count - len(lines):
        lines.append(f'- {omitted_count:,} more: explore_workspace(kind="members")')
    return "\n".join([f"Members: {member_count:,}", *lines])
