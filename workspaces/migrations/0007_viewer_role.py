from django.db import migrations, models

from workspaces.migrations._operations import CURRENT_USER_ID, OPERATOR, create_definer_function
from workspaces.migrations._viewer_policies import (
    IS_SYSTEM_ROLE,
    build_writer_condition,
    create_restrictive_policy,
    deny_viewer_writes,
)

ROLES = [(role, role.capitalize()) for role in ("viewer", "member", "editor", "admin")]
SHARED_TABLES = (
    *("projects", "pages", "tables", "records", "tasks", "comments", "templates", "files"),
    *("project_history", "page_history", "task_history", "invitations", "table_imports"),
    "project_members",
)

FUNCTIONS = [
    create_definer_function(
        "my_workspaces_as(member_role text)",
        "uuid[]",
        f"""RETURN ARRAY(
            SELECT workspace_id FROM workspaces_members WHERE user_id = {CURRENT_USER_ID} AND role = member_role
        )""",
    ),
    # `onnie adduser` acts through any member, and a workspace's only member can be a viewer.
    create_definer_function(
        "my_writable_workspaces()",
        "uuid[]",
        f"""RETURN ARRAY(
            SELECT workspace_id FROM workspaces_members
            WHERE user_id = {CURRENT_USER_ID} AND (role <> 'viewer' OR {OPERATOR})
        )""",
    ),
]

WORKSPACE_OF_PROJECT = "(SELECT workspace_id FROM workspaces_projects WHERE id = project_id)"
IS_FOUNDER = f"user_id = {CURRENT_USER_ID} AND NOT onnie.has_members(workspace_id)"
# Members update `compact_at` in their own row. The functions read the role before the update.
KEEPS_OWN_ROLE = (
    f"user_id = {CURRENT_USER_ID} AND workspace_id = ANY (onnie.my_workspaces_as(role))"
)
IS_ADMIN = "workspace_id = ANY ((SELECT onnie.my_workspaces_as('admin'))::uuid[])"
MEMBER_CLAUSES = {
    "INSERT": f"WITH CHECK ({build_writer_condition(exemption=IS_FOUNDER)})",
    "UPDATE": f"USING ({build_writer_condition(exemption=f'user_id = {CURRENT_USER_ID}')})"
    f" WITH CHECK ({IS_SYSTEM_ROLE} OR {IS_ADMIN} OR {KEEPS_OWN_ROLE})",
    "DELETE": f"USING ({build_writer_condition()})",
}


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0006_private_projects")]

    operations = [
        *(
            migrations.AlterField(model, "role", models.CharField(choices=ROLES, max_length=10))
            for model in ("invitation", "member")
        ),
        *FUNCTIONS,
        *(deny_viewer_writes(f"workspaces_{name}") for name in SHARED_TABLES),
        deny_viewer_writes("workspaces_workspaces", column="id"),
        deny_viewer_writes("workspaces_workspace_history", column="id"),
        deny_viewer_writes("workspaces_access_events", column=WORKSPACE_OF_PROJECT),
        deny_viewer_writes("workspaces_notices", exemption=f"user_id = {CURRENT_USER_ID}"),
        migrations.RunSQL(
            [
                create_restrictive_policy("workspaces_members", command, clauses)
                for command, clauses in MEMBER_CLAUSES.items()
            ]
        ),
        # A row here deletes a file's bytes, so only the trigger on a deleted file may insert one.
        migrations.RunSQL(f"""
            CREATE POLICY inserted_by_trigger ON workspaces_discarded_blobs
            AS RESTRICTIVE FOR INSERT WITH CHECK (pg_trigger_depth() > 0 OR {OPERATOR})
        """),
    ]
