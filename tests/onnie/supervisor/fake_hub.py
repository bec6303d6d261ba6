"""A mock of the Hugging Face hub's download endpoints, on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

COMMIT_HASH = "c0ffee" * 6 + "c0ff"


class FakeHub(ThreadingHTTPServer):
    """Serves `files` ({name: path}) as `repo`. Downloads block halfway until `resume_event`."""

    def __init__(self, repo, files):
        super().__init__(("127.0.0.1", 0), HubRequestHandler)
        self.repo, self.files = repo, files
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.resume_event = threading.Event()
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.resume_event.set()
        self.shutdown()
        self.server_close()


class HubRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append(path)
        name = path.removeprefix(f"/{hub.repo}/resolve/{COMMIT_HASH}/")
        if path == f"/api/models/{hub.repo}":
            self.send_listing()
        elif name in hub.files:
            self.send_file(hub.files[name])
        else:
            self.send_head(404, 0, {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def send_listing(self):
        files = self.server.files.items()
        file_entries = [{"rfilename": name, "size": path.stat().st_size} for name, path in files]
        body = json.dumps(
            {"id": self.server.repo, "sha": COMMIT_HASH, "siblings": file_entries}
        ).encode()
        self.send_head(200, len(body), {})
        self.wfile.write(body)

    def send_file(self, path):
        size_bytes, etag = path.stat().st_size, hashlib.sha1(bytes(path)).hexdigest()
        self.send_head(200, size_bytes, {"ETag": f'"{etag}"', "X-Repo-Commit": COMMIT_HASH})
        if self.command == "GET":
            with path.open("rb") as file:
                self.wfile.write(file.read(size_bytes // 2))
                self.server.resume_event.wait()
                shutil.copyfileobj(file, self.wfile)

    def send_head(self, status, content_length, headers):
        self.send_response(status)
        for name, value in {"Content-Length": content_length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *args):
        pass
