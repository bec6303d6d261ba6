import os
from typing import Any

import django
from channels.routing import ProtocolTypeRouter, URLRouter
from django.urls import path


def build_application() -> ProtocolTypeRouter:
    os.environ["DJANGO_SETTINGS_MODULE"] = "onnie.settings"
    django.setup(set_prefix=False)

    from engine.openai_api.server import serve_openai_api
    from engine.sockets.consumer import ChatConsumer
    from onnie.web.dispatcher import serve_views
    from workspaces.db.transactions import require_unprivileged_role
    from workspaces.sockets.base import reject_socket
    from workspaces.sockets.workspace import WorkspaceConsumer

    require_unprivileged_role()
    routes: dict[str, Any] = {
        "ws/chats/<uuid:chat_id>/": ChatConsumer.as_asgi(),
        "ws/workspaces/<uuid:workspace_id>/": WorkspaceConsumer.as_asgi(),
        "": reject_socket,
        "<path:other>": reject_socket,
    }
    sockets = URLRouter([path(route, consumer) for route, consumer in routes.items()])

    async def route_http(scope: Any, receive: Any, send: Any) -> None:
        # A completion lasts for the whole turn, so it must not occupy a thread.
        is_completion = scope["path"].startswith("/v1/")
        request_handler = serve_openai_api if is_completion else serve_views
        await request_handler(scope, receive, send)

    return ProtocolTypeRouter({"http": route_http, "websocket": sockets})


application = build_application()
