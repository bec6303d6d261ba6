import re

from tests.onnie.setup.steps import get_setup_path
from tests.support.clients import ApiClient, create_http_client, post_form


def test_the_demo_loads_before_the_first_run_without_completing_setup(create_instance):
    with create_instance() as instance:
        output = instance.run("demo").stdout
        email, password = re.search(r"as (\S+) with the password (\S+)", output).groups()
        browser = create_http_client(instance)
        post_form(browser, "/login/", {"login": email, "password": password})

        assert "Choose the bag design" in browser.get(output.split()[-1]).text
        assert create_http_client(instance).get(get_setup_path(instance)).is_success

        owner = ApiClient.create_via_cli(instance, "--email", "owner@example.com")
        assert len({instance.run("demo").stdout for _ in range(2)}) == 1
        _, demo_workspace = owner.get("workspaces/")["results"]
        owner.workspace_id = demo_workspace["id"]
        entity_counts = [
            len(owner.list(kind)) for kind in ("projects", "pages", "tables", "tasks", "skills")
        ]
        assert entity_counts == [3, 4, 3, 13, 2]
