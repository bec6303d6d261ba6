from tests.support.clients import Chat
from tests.support.instance import wait_for


def wait_for_task_status(user_client, task, status):
    wait_for(lambda: user_client.read(task)["status"] == status, lambda: user_client.site.output)


def get_comments(user_client, task):
    return user_client.list(f"{task.path}comments", "body")


def get_task_thread(user_client, task):
    [chat_id] = [chat["id"] for chat in user_client.list("chats") if chat["task_id"] == task.id]
    return Chat(user_client, chat_id)


def get_executions(chat):
    return chat.owner.get(f"chats/{chat.id}/executions/")["results"]


def get_last_message(model):
    return model.requests[-1]["messages"][-1]["content"]


def get_system_prompt(request):
    return request["messages"][0]["content"]


def get_tool_names(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


def get_on_demand_names(request):
    """Return the names that the description of `load_tools` lists."""
    descriptions = [
        tool["function"]["description"]
        for tool in request.get("tools", [])
        if tool["function"]["name"] == "load_tools"
    ]
    return [name for text in descriptions for name in text.partition(": ")[2][:-1].split(", ")]


def get_usable_tool_names(request):
    """Return the names of the declared and the on-demand tools, without the loaders."""
    return {*get_tool_names(request), *get_on_demand_names(request)} - {"load_tools", "call_tool"}
