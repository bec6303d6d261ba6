"""Times ordinary requests during 30 slow ones, and measures the web process's memory."""

import argparse
import os
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from tests.bench.site import start_bench_instance, time_request
from tests.engine.integrations.documents import build_pdf
from tests.support import load
from tests.support.scripted_model import Call

REQUEST_COUNT, PROBE_SECONDS, MIB = 30, 3, 2**20


def build_workloads(user_client, model):
    """Return, by name, a function that sends one slow request and the context that blocks it."""
    from tests.support.clients import PASSWORD, create_http_client, post_form
    from workspaces.models import User

    rows = "".join(
        f"R{row_number % 7},{row_number},Note {row_number},2027-01-{row_number % 28 + 1:02}\n"
        for row_number in range(10_000)
    )
    sheet = f"Region,Amount,Note,Day\n{rows}".encode()
    table_id = user_client.upload_file("tables/import", sheet).raise_for_status().json()["id"]
    table = f"{user_client.workspace_path}/tables/{table_id}"
    pdf_data = build_pdf(
        *[[f"Line {row_number} of a long page about coffee. " * 2 for row_number in range(50)]]
        * 100
    )
    markdown = "Roasting **slowly** keeps the `beans` sweet.\n\n" * 4000
    csrf = {"X-CSRFToken": user_client.web_client.cookies["csrftoken"]}
    preview = f"/w/{user_client.workspace_id}/preview/"
    hung_ports = []

    @contextmanager
    def run_hung_mcp_server():
        with load.run_unresponsive_server() as (port, _):
            hung_ports.append(port)
            yield

    @contextmanager
    def lock_table_for_turns():
        call = Call("write_records", {"table_id": table_id, "records": [{"Amount": 1}]})
        model.queue_steps(*[call] * REQUEST_COUNT)
        with lock_table():
            yield

    def run_writing_turn(_):
        chat = user_client.create_chat()
        with chat.open_socket() as socket:
            chat.send("Write")
            return socket.read_until("execution_end")

    def register_server(index):
        url = f"http://localhost:{hung_ports[0]}/mcp"
        return user_client.post(
            f"{user_client.workspace_path}/mcp-servers/", name=f"hung{index}", url=url
        )

    emails = [user_client.add_member("member").user.email for _ in range(REQUEST_COUNT)]
    User.objects.filter(email__in=emails).update(password=user_client.user.password)

    def log_in(index):
        credentials = {"login": emails[index], "password": PASSWORD}
        return post_form(create_http_client(user_client.site), "/login/", credentials)

    lock_table = partial(load.hold_row_lock, "workspaces_tables", table_id)
    return {
        "uploads": (lambda _: user_client.upload_file("files", pdf_data, "Book.pdf"), ExitStack),
        "imports": (lambda _: user_client.upload_file("tables/import", sheet), ExitStack),
        "exports": (lambda _: user_client.api.get(f"{table}/export/xlsx/"), ExitStack),
        "previews": (
            lambda _: user_client.web_client.post(preview, content=markdown, headers=csrf),
            ExitStack,
        ),
        "logins": (log_in, ExitStack),
        "mcp": (register_server, run_hung_mcp_server),
        "locked-requests": (lambda _: user_client.post(f"{table}/records/", values={}), lock_table),
        "locked-turns": (run_writing_turn, lock_table_for_turns),
    }


def measure_latency(user_client, name, send_request, create_blocking_context):
    chat = user_client.create_chat()
    chat.run_turn("Hi")

    def run_turn():
        chat.send("Hi")
        socket.read_until("execution_end")

    probes = [partial(user_client.get, "me/"), partial(user_client.get_html, "pages/"), run_turn]

    def repeat_probe(index):
        samples_seconds, deadline = [], time.monotonic() + PROBE_SECONDS
        while (start_time := time.monotonic()) < deadline:
            probes[index]()
            samples_seconds.append(time.monotonic() - start_time)
            time.sleep(0.1)
        return max(samples_seconds)

    with chat.open_socket() as socket, ExitStack() as exit_stack:
        socket.read_until("execution_end")
        with create_blocking_context():
            responses = exit_stack.enter_context(load.run_concurrently(send_request, REQUEST_COUNT))
            time.sleep(2)  # The probe's turn must not take a step scripted for the load.
            latency_futures = exit_stack.enter_context(
                load.run_concurrently(repeat_probe, len(probes))
            )
            time.sleep(PROBE_SECONDS + 0.5)
    results = [future.result() for future in responses]
    statuses = sorted({getattr(item, "status_code", None) or item["status"] for item in results})
    print(
        f"| {name} |", *(f"{1000 * item.result():.0f} |" for item in latency_futures), statuses, "|"
    )


def measure_memory(user_client):
    site, files = user_client.site, f"/api/v1/{user_client.workspace_path}/files/"
    file_id = user_client.upload_file("files", os.urandom(40 * MIB), "data.bin").json()["id"]
    with load.measure_rss_growth(site) as get_growth, ExitStack() as exit_stack:
        for _ in range(10):
            path = f"{files}{file_id}/content/"
            exit_stack.enter_context(
                load.send_request_head(site, "GET", path, user_client.auth_headers)
            )
        time.sleep(3)
        print(f"| 10 unread downloads of 40 MB | {get_growth():.0f} MB |")
    headers = {"Content-Length": str(400 * MIB), "Content-Type": "application/json"}
    with (
        load.measure_rss_growth(site) as get_growth,
        load.send_request_head(site, "POST", files, headers) as connection,
    ):
        with suppress(OSError):
            for _ in range(400):
                connection.sendall(bytes(MIB))
        print(f"| Anonymous POST of 400 MB | {get_growth():.0f} MB |", connection.recv(12), "|")
    for _ in range(60):
        user_client.create("pages", title="Large", body=" " * 1_000_000)
    with load.measure_rss_growth(site) as get_growth:
        elapsed_seconds, response = time_request(
            lambda: user_client.api.get(f"{user_client.workspace_path}/pages/")
        )
        response_summary = (
            f"{len(response.content) / 1e6:.0f} MB in {1000 * elapsed_seconds:.0f} ms"
        )
        print(f"| GET pages/ with 60 pages of 1 MB | {get_growth():.0f} MB | {response_summary} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Workloads, or memory. Default: all.")
    names = parser.parse_args().names
    with start_bench_instance(ONNIE_MCP_PRIVATE_HOSTS="localhost") as (user_client, model):
        print("| Beside 30 | GET me/, max ms | A page | A chat turn | Their statuses |")
        for name, workload in build_workloads(user_client, model).items():
            if not names or name in names:
                measure_latency(user_client, name, *workload)
        if not names or "memory" in names:
            measure_memory(user_client)


if __name__ == "__main__":
    main()
