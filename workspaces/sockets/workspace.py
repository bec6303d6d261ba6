"""`/ws/workspaces/W/`: sends only the name of the model that changed. Pages then refetch."""

from workspaces.access import access_member
from workspaces.models import Member, User
from workspaces.realtime.event_loop import get_user_group, get_workspace_group
from workspaces.sockets.base import AuthenticatedConsumer, Frame
from workspaces.visibility import load_hidden_project_ids


class WorkspaceConsumer(AuthenticatedConsumer):
    def access_resource(self, user: User) -> Member:
        member = access_member(user, self.url_kwargs["workspace_id"])
        self.hidden_project_ids = set(map(str, load_hidden_project_ids()))
        return member

    async def open_connection(self, resource: Member) -> None:
        self.user_id = str(resource.user_id)
        await self.join_groups(
            get_workspace_group(resource.workspace_id), get_user_group(resource.user_id)
        )
        await self.accept()

    async def changed(self, message: Frame) -> None:
        if message.get("project_id") not in self.hidden_project_ids:
            await self.send_frame({"type": "changed", "kind": message["kind"]})

    async def access_changed(self, message: Frame) -> None:
        await self.recheck(message)
        if self.user_id in message["user_ids"]:
            await self.send_frame({"type": "changed", "kind": "access"})

    async def progress(self, message: Frame) -> None:
        await self.send_frame(message)
