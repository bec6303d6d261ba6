"""A case for every route, tool and command. In a path, `*` is a placeholder for a sample id."""

import re
from functools import partial

from django.core.management import get_commands
from django.urls import get_resolver

import engine.tools  # noqa: F401 (fills the registry)
from engine.toolkit.registry import TOOLS
from tests.bench.command_cases import build_command_cases
from tests.bench.seeding import COMMON_WORD, RARE_WORD, generate_words
from tests.bench.site import API_PATH, WORKSPACE_PATH
from tests.bench.tool_cases import build_tool_cases
from tests.engine.integrations.documents import attach_file, build_pdf
from tests.support.clients import Chat
from tests.support.scripted_model import Call

EXCLUDED_CASES = [
    # These need an external service or a real model.
    *("web_search", "fetch_url", "generate_image", "(POST|PATCH|DELETE) .*/mcp-servers/.*"),
    *("GET /password/reset/", "onnie memory", "POST .*/learned/.*"),
    *("onnie eval", "POST .*/evaluations/.*", r"GET .*/evaluations/\*/.*"),
    # `tests.bench.archives` times these.
    r"\w+ .*/(imports|exports)/.*",
    # These run until they are stopped.
    "onnie (up|serve)",
    # These are always rejected, or are rejected once an account exists.
    *("GET /w/./preview/", "GET /admin/autocomplete/", "GET /setup/.*"),
    "GET /admin/workspaces/(workspace/(add|./delete)|member/add|(member|invitation)/./history)/",
]
AMOUNT_FILTER = "column=Amount&op=gt&value=50000"
QUERIES = {
    "/w/*/board/": ["", "project={projects}", "assignee=nobody"],
    "/w/*/pages/": ["", "project={projects}"],
    "/w/*/tables/*/": [
        *("", "record={records}", "sort=Customer", f"{AMOUNT_FILTER}&sort=-Closed"),
        f"column=Note&op=contains&value={RARE_WORD}",
    ],
    "/w/*/search/": [f"q={COMMON_WORD}", f"q={RARE_WORD}", "q=ka"],
    "/w/*/search/results/": [f"q={COMMON_WORD}"],
    "/w/*/audit-log/": ["", "action=sign_in.failed", "actor=operator&until=2027-01-01"],
    "/w/*/mentions/": ["q=k"],
    "/w/*/memory/": ["", "q=invoices"],
    "/chats/*/changes/": ["after={seq}"],
    "/chats/*/earlier/": ["before=100"],
    "/admin/engine/skill/": ["", "q=ka"],
    f"{WORKSPACE_PATH}projects/*/access-preview/": ["visibility=private"],
    f"{WORKSPACE_PATH}search/": [f"q={COMMON_WORD}"],
    f"{WORKSPACE_PATH}tables/*/records/": ["", f"{AMOUNT_FILTER}&sort=Customer"],
    f"{WORKSPACE_PATH}tasks/": ["", "offset=9000"],
}
# The request body for POST on each collection. PATCH sends the same fields.
FIELDS_BY_COLLECTION = {
    f"{API_PATH}workspaces/": lambda: {"name": generate_words(2)},
    f"{API_PATH}tokens/": lambda: {"name": generate_words(2)},
    f"{WORKSPACE_PATH}bots/": lambda: {"name": generate_words(2)},
    f"{WORKSPACE_PATH}budgets/": lambda: {"credits": 10**6},
    f"{WORKSPACE_PATH}chats/": lambda: {"title": generate_words(5)},
    f"{WORKSPACE_PATH}invitations/": lambda: {"role": "member"},
    f"{WORKSPACE_PATH}memories/": lambda: {"content": generate_words(12)},
    f"{WORKSPACE_PATH}pages/": lambda: {"title": generate_words(5), "body": generate_words(480)},
    f"{WORKSPACE_PATH}projects/": lambda: {"name": generate_words(2)},
    f"{WORKSPACE_PATH}skills/": lambda: {"name": generate_words(6)},
    f"{WORKSPACE_PATH}tables/": lambda: {"name": generate_words(2)},
    f"{WORKSPACE_PATH}tables/*/records/": lambda: {"values": {"Customer": generate_words(2)}},
    f"{WORKSPACE_PATH}tasks/": lambda: {"title": generate_words(5)},
    f"{WORKSPACE_PATH}tasks/*/comments/": lambda: {"body": generate_words(20)},
    f"{WORKSPACE_PATH}templates/": lambda: {"title": generate_words(5)},
}
NOTE_FILE = {"file": ("Note.md", b"---\nname: Note\ndescription: Fees\n---\nThe fee is 40.")}
PDF_FILE = {"file": ("Fees.pdf", build_pdf(["The fee is 40."]))}


def iterate_routes(patterns=None, prefix="/"):
    """Yield (method, path) per route. HTML forms are covered by the equivalent API routes."""
    for pattern in patterns or get_resolver().url_patterns:
        path = re.sub(r"\^.*", "engine/", prefix + str(pattern.pattern))
        if hasattr(pattern, "url_patterns"):
            yield from iterate_routes(pattern.url_patterns, path)
        else:
            for method in getattr(pattern.callback, "actions", {"get": None}).keys() - {"head"}:
                yield method.upper(), re.sub("<.*?>", "*", path)


class CaseBuilder:
    """Each case does its own setup, and returns the duration of its last step in seconds."""

    def __init__(self, user_client, model, ids, directory):
        self.user_client, self.model, self.directory = user_client, model, directory
        self.ids = ids = ids | {
            "w": user_client.workspace_id,
            "workspaces": user_client.workspace_id,
        }
        self.chat = Chat(user_client, ids["chats"])
        self.execution_ids = {"executions": self.chat.run_turn("Go")["id"]}
        ids |= self.create_attachment()
        for collection in ("tokens", "invitations", "memories", "records", "comments"):
            [path] = (path for path in FIELDS_BY_COLLECTION if path.endswith(f"/{collection}/"))
            ids |= self.create_resource(path)
        ids |= (
            self.create_resource(f"{WORKSPACE_PATH}files/", files=PDF_FILE)
            | self.create_change()
            | {"export": "csv"}
        )
        ids["versions"] = self.send_request("GET", f"{WORKSPACE_PATH}pages/*/").json()["version"]
        ids["messages"] = self.send_request("GET", f"{API_PATH}chats/*/messages/").json()[
            "results"
        ][0]["id"]
        ids["join"] = (
            self.send_request("POST", f"{WORKSPACE_PATH}invitations/").json()["url"].split("/")[-2]
        )
        [(ids["seq"],)] = user_client.run_sql(
            "SELECT last_seq FROM engine_chats WHERE id = %s", ids["chats"]
        )
        ids |= {name.removesuffix("s"): id for name, id in ids.items() if name.endswith("s")}
        ids |= {"memory": ids["memories"], "reset": "a"}

    def build_all_cases(self):
        """Return the cases by name. Fail if a route, a tool or a command has no case."""
        expected_names = [" ".join(route) for route in iterate_routes()] + list(TOOLS)
        expected_names += [
            f"onnie {name}" for name, app in get_commands().items() if app == "onnie"
        ]
        excluded_pattern = re.compile("|".join(EXCLUDED_CASES))
        cases = self.build_request_cases() | build_tool_cases(self) | build_command_cases(self)
        timed_names = {name.partition("?")[0] for name in cases}
        missing_cases = [
            name
            for name in expected_names
            if name not in timed_names and not excluded_pattern.fullmatch(name)
        ]
        assert not missing_cases, f"Not timed: {missing_cases}"
        return {name: case for name, case in cases.items() if not excluded_pattern.fullmatch(name)}

    def send_request(self, method, path, ids=None, **options):
        ids = self.ids | (ids or {})
        if path.startswith(f"{API_PATH}chats/"):
            ids["files"] = ids["attachments"]
        if method in ("POST", "PATCH") and not options:
            options = {"json": FIELDS_BY_COLLECTION.get(path.removesuffix("*/"), dict)()}
        path = re.sub(
            r"([\w-]+)/\*", lambda match: f"{match[1]}/{ids[match[1]]}", path.format_map(ids)
        )
        client = (
            self.user_client.api
            if path.startswith((API_PATH, "/v1/", "/metrics"))
            else self.user_client.web_client
        )
        response = client.request(method, self.user_client.site.url + path, timeout=600, **options)
        assert response.status_code < 400, (
            f"{method} {path}: {response.status_code} {response.text}"
        )
        if response.status_code == 202:
            self.chat.wait_for_execution(response.json()["execution_id"])
        return response

    # Setup for write cases. Each method returns the ids to substitute into the path.

    def create_resource(self, path, **options):
        return {path.split("/")[-2]: self.send_request("POST", path, **options).json()["id"]}

    def create_trashed_task(self):
        self.send_request(
            "DELETE",
            f"{WORKSPACE_PATH}tasks/*/",
            task := self.create_resource(f"{WORKSPACE_PATH}tasks/"),
        )
        return {"trash": task["tasks"]}

    def create_replaced_memory(self):
        old_memory = self.create_resource(f"{WORKSPACE_PATH}memories/")
        self.create_resource(
            f"{WORKSPACE_PATH}memories/",
            json={"content": generate_words(12), "replaces": [old_memory["memories"]]},
        )
        return old_memory

    def create_attachment(self):
        return {"attachments": attach_file(self.chat, *PDF_FILE["file"]).json()["id"]}

    def run_turn(self, *steps):
        self.model.queue_steps(*steps)
        return {"executions": self.user_client.create_chat().run_turn("Go")["id"]}

    def create_change(self):
        turn = self.run_turn(Call("create_task", {"title": generate_words(5)}))
        [recorded_change] = self.send_request(
            "GET", f"{API_PATH}executions/*/changes/", turn
        ).json()["results"]
        return turn | {"changes": recorded_change["id"]}

    def import_row(self, fields):
        data = f"Customer\n{generate_words(3)}".encode()
        return {
            "import": self.user_client.upload_file("tables/import", data, **fields).json()[
                "import_id"
            ]
        }

    def create_paused_turn(self):
        return self.run_turn(
            Call("delete_bot", {"bot_id": self.create_resource(f"{WORKSPACE_PATH}bots/")["bots"]})
        )

    def create_project_member(self):
        fields = {"user_id": str(self.user_client.user.id)}
        return self.create_resource(f"{WORKSPACE_PATH}projects/*/members/", json=fields)

    def create_orphaned_project(self):
        owner = self.user_client.add_member("member")
        project = owner.create("projects", name=generate_words(2), visibility="private")
        self.send_request("DELETE", f"{WORKSPACE_PATH}members/*/", {"members": owner.member.id})
        return {"orphaned-projects": project.id}

    def create_failed_task(self):
        bot = self.create_resource(
            f"{WORKSPACE_PATH}bots/",
            json={"name": generate_words(2), "accept_delegated_work": True},
        )
        fields = {"title": generate_words(5), "status": "failed", "assignee_bot_id": bot["bots"]}
        return {"task_ids": [self.create_resource(f"{WORKSPACE_PATH}tasks/", json=fields)["tasks"]]}

    def build_request_cases(self):
        def build_case(method, path, prepare_ids=dict, **options):
            def time_request():
                ids = prepare_ids()
                resolved_options = {
                    name: value() if callable(value) else value for name, value in options.items()
                }
                return self.send_request(
                    method, path, ids, **resolved_options
                ).elapsed.total_seconds()

            return {f"{method} {path}": time_request}

        build_post_case, build_get_case, build_delete_case = (
            partial(build_case, method) for method in ("POST", "GET", "DELETE")
        )
        cases = {}
        for method, path in iterate_routes():
            collection = path.removesuffix("*/")
            if method == "GET":
                for query in QUERIES.get(path, [""]):
                    cases |= build_get_case(f"{path}?{query}".removesuffix("?"))
            elif collection in FIELDS_BY_COLLECTION:
                prepare_ids = (
                    partial(self.create_resource, collection) if method == "DELETE" else dict
                )
                cases |= build_case(method, path, prepare_ids)
        turn, message = f"{API_PATH}executions/*/", {"content": "Hi"}
        records = [{"Id": f"D{item_index:07}", "Units": 1} for item_index in range(10, 20)]
        sheet = {"file": ("Few.csv", b"Customer,Units\nAda,2")}
        target_table = {"table_id": self.ids["tables"]}
        csrf = {"X-CSRFToken": self.user_client.web_client.cookies["csrftoken"]}
        for entry in (
            build_get_case("/metrics", headers={"Authorization": "Bearer bench"}),
            build_get_case("/v1/models"),
            build_post_case(
                "/v1/chat/completions",
                json={"model": self.ids["bots"], "messages": [message | {"role": "user"}]},
            ),
            build_get_case(f"{API_PATH}chats/*/executions/*/", lambda: self.execution_ids),
            build_get_case(f"{WORKSPACE_PATH}tables/*/export/xlsx/"),
            build_post_case("/w/*/preview/", content=generate_words(480), headers=csrf),
            build_post_case(f"{API_PATH}chats/*/messages/", json=message),
            build_post_case(
                f"{API_PATH}chats/*/files/",
                partial(self.create_resource, f"{WORKSPACE_PATH}chats/"),
                files=NOTE_FILE,
            ),
            build_post_case(f"{API_PATH}chats/*/files/*/share/"),
            build_delete_case(f"{API_PATH}chats/*/files/*/", self.create_attachment),
            build_case("PATCH", f"{API_PATH}chats/*/", json={"title": "Long"}),
            build_delete_case(
                f"{API_PATH}chats/*/", partial(self.create_resource, f"{WORKSPACE_PATH}chats/")
            ),
            *(
                build_post_case(f"{turn}{action_name}/", self.create_paused_turn)
                for action_name in ("approve", "decline", "stop")
            ),
            *(
                build_post_case(f"{turn}{action_name}/", self.run_turn, json=message)
                for action_name in ("edit", "retry", "save")
            ),
            *(
                build_post_case(turn + path, self.create_change)
                for path in ("undo/", "changes/*/undo/")
            ),
            build_post_case(f"{WORKSPACE_PATH}bots/import/", files=NOTE_FILE),
            build_post_case(
                f"{WORKSPACE_PATH}skills/import/", files=lambda: {"file": build_skill_file()}
            ),
            build_post_case(f"{WORKSPACE_PATH}files/", files=NOTE_FILE),
            build_case(
                "PATCH", f"{WORKSPACE_PATH}files/*/", json=lambda: {"name": generate_words(2)}
            ),
            build_delete_case(
                f"{WORKSPACE_PATH}files/*/",
                partial(self.create_resource, f"{WORKSPACE_PATH}files/", files=NOTE_FILE),
            ),
            build_case("PATCH", f"{WORKSPACE_PATH}members/*/", json={"role": "editor"}),
            build_delete_case(
                f"{WORKSPACE_PATH}members/*/",
                lambda: {"members": self.user_client.add_member("member").member.id},
            ),
            build_post_case(f"{WORKSPACE_PATH}memories/*/restore/", self.create_replaced_memory),
            build_post_case(
                f"{WORKSPACE_PATH}projects/*/members/",
                json={"user_id": str(self.user_client.user.id)},
            ),
            build_get_case(f"{WORKSPACE_PATH}projects/*/members/*/", self.create_project_member),
            build_delete_case(f"{WORKSPACE_PATH}projects/*/members/*/", self.create_project_member),
            build_post_case(
                f"{WORKSPACE_PATH}orphaned-projects/*/take-over/", self.create_orphaned_project
            ),
            build_delete_case(
                f"{WORKSPACE_PATH}orphaned-projects/*/", self.create_orphaned_project
            ),
            build_post_case(f"{WORKSPACE_PATH}pages/*/versions/*/restore/"),
            build_post_case(f"{WORKSPACE_PATH}tables/import/", files=sheet, data=target_table),
            build_post_case(
                f"{WORKSPACE_PATH}tables/import/*/undo/", partial(self.import_row, target_table)
            ),
            build_post_case(
                f"{WORKSPACE_PATH}tables/import/preview/", files=sheet, data=target_table
            ),
            build_post_case(
                f"{WORKSPACE_PATH}tables/*/records/batch/", json={"records": records, "key": "Id"}
            ),
            build_post_case(
                f"{WORKSPACE_PATH}tasks/assign/", json={"task_ids": [self.ids["tasks"]]}
            ),
            build_post_case(f"{WORKSPACE_PATH}tasks/retry/", json=self.create_failed_task),
            build_post_case(f"{WORKSPACE_PATH}templates/*/run/"),
            build_post_case(f"{WORKSPACE_PATH}inbox/read/", json={"task_id": self.ids["tasks"]}),
            build_post_case(f"{WORKSPACE_PATH}trash/*/restore/", self.create_trashed_task),
            build_delete_case(f"{WORKSPACE_PATH}trash/*/", self.create_trashed_task),
        ):
            cases |= entry
        return cases


def build_skill_file():
    return "SKILL.md", f"---\nname: {generate_words(6)}\ndescription: Fees\n---\nIt is 40.".encode()
