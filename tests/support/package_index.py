"""A package index on loopback, which can cut a connection and lie about a hash."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class PackageIndex:
    def __init__(self):
        self.url = ""
        self.pages, self.files = {}, {}
        self.requests = []  # of files: the name, and the offset asked for
        self.cuts = 0  # this many answers stop half-way

    def publish(self, project_path, file, sha256=None):
        """An empty `sha256` publishes none."""
        self.files[file.name] = content = file.read_bytes()
        fragment = "" if sha256 == "" else f"#sha256={sha256 or hashlib.sha256(content).hexdigest()}"
        link = f'<a href="/files/{file.name}{fragment}">x</a>'
        self.pages[f"/{project_path}/"] = self.pages.get(f"/{project_path}/", "") + link


@contextmanager
def serving_index():
    index = PackageIndex()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.removeprefix("/files/")
            if self.path in index.pages:
                self.answer(200, index.pages[self.path].encode())
            elif name in index.files:
                whole = index.files[name]
                start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
                index.requests.append((name, start))
                cut, index.cuts = index.cuts > 0, index.cuts - 1
                span = f"bytes {start}-{len(whole) - 1}/{len(whole)}" if start else None
                self.answer(206 if start else 200, whole[start:], span, cut)
            else:
                self.answer(404, b"")

        def answer(self, status, body, span=None, cut=False):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            if span:
                self.send_header("Content-Range", span)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body[: len(body) // 2] if cut else body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        index.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield index
        server.shutdown()
