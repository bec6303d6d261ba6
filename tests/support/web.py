"""A mock of external websites on loopback. Tests set each path's response in `stub_responses`."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import urlsplit

from tests.support.scripted_model import RawResponse, encode_body
from tests.support.servers import run_http_server


class MockWebHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body)
        )
        response = self.server.stub_responses.get(urlsplit(self.path).path, RawResponse(404))
        response = response() if callable(response) else response
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(encode_body(response.body))

    do_POST = do_GET


@contextmanager
def run_mock_web():
    with run_http_server(MockWebHandler) as server:
        server.stub_responses, server.requests = {}, []
        server.host = server.url.removeprefix("http://")
        server.handle_error = lambda *arguments: None  # Clients may disconnect mid-response.
        yield server


def build_ok_response(body, type="application/json", **headers):
    return RawResponse(200, body, {"Content-Type": type, **headers})
