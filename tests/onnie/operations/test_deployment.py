"""The commands and roles of docker-compose.yml, behind a real nginx with deploy/nginx.conf."""

import json
import re
import shutil
import ssl
import subprocess

import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.clients import PASSWORD, ApiClient, Socket, generate_email, post_form
from tests.support.deployment import COMPOSE_SERVICES, ComposeDeployment
from tests.support.instance import REPO_ROOT, find_free_port, wait_for


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, _model_server):
    path, port = tmp_path_factory.mktemp("deployed"), find_free_port()
    env = {
        "OPENAI_BASE_URL": _model_server.url,
        "ONNIE_MODEL": "scripted",
        "ONNIE_LOG_LEVEL": "info",
    }
    with ComposeDeployment(path, env | {"ONNIE_URL": f"https://localhost:{port}"}) as site:
        site.public_url = site.env["ONNIE_URL"]
        with subprocess.Popen(configure_nginx(path, port, site.port)) as proxy:
            try:
                wait_for((path / "nginx.pid").exists)
                site.tls_context = ssl.create_default_context(cafile=path / "fullchain.pem")
                yield site
            finally:
                proxy.terminate()


def configure_nginx(path, port, upstream_port):
    program = shutil.which("nginx")
    assert program, "This test needs nginx on the PATH."
    names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
    files = "-keyout privkey.pem -out fullchain.pem"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes {names} {files}"
    subprocess.run(command.split(), cwd=path, check=True, capture_output=True)
    server = (REPO_ROOT / "deploy/nginx.conf").read_text().replace("/etc/ssl/onnie", str(path))
    server = server.replace("443", f"127.0.0.1:{port}").replace(":8000", f":{upstream_port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temp_path_directives = "".join(f"{kind}_temp_path {path}/{kind};" for kind in kinds)
    main_directives = f"daemon off; master_process off; pid {path}/nginx.pid; events {{}}"
    (path / "nginx.conf").write_text(
        f"{main_directives} http {{ {temp_path_directives}\n{server} }}"
    )
    return [program, "-e", "stderr", "-c", path / "nginx.conf"]


def create_tls_client(site):
    options = {"verify": site.tls_context, "trust_env": False, "timeout": 60}
    return httpx2.Client(base_url=site.public_url, headers={"Origin": site.public_url}, **options)


def test_onnie_url_alone_configures_a_deployment_behind_tls(deployment, model):
    assert f"Set it up at {deployment.public_url}/setup/" in deployment.output
    admin = ApiClient.create_via_cli(
        deployment, "--email=ada@example.com", f"--password={PASSWORD}"
    )
    client = create_tls_client(deployment)
    login_response = post_form(
        client, "/login/", {"login": "ada@example.com", "password": PASSWORD}
    )
    cookies = login_response.headers.get_list("Set-Cookie")
    assert (login_response.status_code, ["Secure" in header for header in cookies]) == (
        302,
        [True] * 2,
    )
    assert login_response.headers["Strict-Transport-Security"]

    def create_invitation(**headers):
        headers["X-CSRFToken"] = client.cookies["csrftoken"]
        return client.post(
            f"/api/v1/{admin.workspace_path}/invitations/", json={"role": "member"}, headers=headers
        )

    assert create_invitation().json()["url"].startswith(f"{deployment.public_url}/join/")
    assert create_invitation(Origin="https://elsewhere.example").status_code == 403
    assert client.get("/login/", headers={"Host": "elsewhere.example"}).status_code == 400

    url = deployment.public_url.replace("http", "ws") + admin.create_chat().socket_path
    cookie = {"Cookie": f"onnie_session={client.cookies['onnie_session']}"}
    options = {"ssl": deployment.tls_context, "additional_headers": cookie, "proxy": None}
    with connect(url, origin=deployment.public_url, **options) as connection:
        socket = Socket(connection)
        socket.send(content="A private word")
        end_frame = socket.read_until("execution_end")
    assert socket.replies == ["OK"]
    with pytest.raises(InvalidStatus):
        connect(url, origin="https://elsewhere.example", **options)

    line = wait_for(lambda: re.search(rf".*{end_frame['execution_id']}.*", deployment.output))[0]
    assert json.loads(line)["status"] == "completed"
    assert "private word" not in deployment.output


def test_failed_logins_are_rate_limited_per_client_address(deployment):
    def is_rate_limited(address):
        headers = {
            "Origin": deployment.public_url,
            "Cookie": f"csrftoken={'a' * 32}",
            "X-Forwarded-For": address,
        }
        fields = {"login": generate_email(), "password": "wrong", "csrfmiddlewaretoken": "a" * 32}
        return "Too many" in client.post("/login/", data=fields, headers=headers).text

    client = httpx2.Client(base_url=deployment.url, trust_env=False, verify=False)
    assert [is_rate_limited("192.0.2.2") for _ in range(31)][-2:] == [False, True]
    assert not is_rate_limited("192.0.2.3")


def test_the_deployment_check_reports_no_issues(deployment):
    result = deployment.run("check", "--deploy", "--fail-level=WARNING")

    assert result.returncode == 0, result.stderr


def test_only_migrations_use_the_owner_role_and_no_password_has_a_default():
    assert [name for name, service in COMPOSE_SERVICES.items() if "OWNER_URL" in str(service)] == [
        "migrate"
    ]
    assert set(re.findall(r"PASSWORD(:[?-]|})", str(COMPOSE_SERVICES))) == {":?"}
