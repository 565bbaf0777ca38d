"""Servers on loopback that a build talks to."""

import base64
import socket
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

from tf_blackwell.host.network import host_network

PASSWORD = "not-for-any-layer"
LOGIN = base64.b64encode(f"me:{PASSWORD}".encode()).decode()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(port):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise AssertionError(f"nothing listens on port {port}")


@contextmanager
def serve(answer, *, private=False, certificate=None):
    """Yields the port. `answer(method, path, body)` returns a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if private and self.headers["Authorization"] != f"Basic {LOGIN}":
                status, headers, body = 401, {}, b""
            else:
                status, headers, body = answer(self.command, self.path, body)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_HEAD = do_PUT = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            server.socket = certificate.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def serve_folder(folder, asked=None):
    """Yields the URL of a plain static server. `asked` gets each path."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            if asked is not None:
                asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def private_mirrors():
    """A pip index and a Debian mirror that demand a password, then redirect to the usual ones.

    Yields the variables that select them, and the list of paths served.
    """
    network = host_network()
    upstreams = {
        "simple": network.pip.get("index-url", "https://pypi.org/simple").rstrip("/"),
        "debian": network.debian_mirror,
    }
    served = []

    def redirect(_method, path, _body):
        _, mirror, rest = path.split("/", 2)
        served.append(path)
        return 302, {"Location": f"{upstreams[mirror]}/{rest}"}, b""

    with serve(redirect, private=True) as port:
        url = f"http://me:{PASSWORD}@127.0.0.1:{port}"
        yield {"PIP_INDEX_URL": f"{url}/simple", "DEBIAN_MIRROR": f"{url}/debian"}, served


class BazelCache:
    """Bazel's HTTP cache protocol is plain GET and PUT."""

    def __init__(self):
        self.blobs = {}
        self.hits = []

    def __call__(self, method, path, body):
        if method == "PUT":
            self.blobs[path] = body
            return 200, {}, b""
        if path not in self.blobs:
            return 404, {}, b""
        self.hits.append(path)
        return 200, {}, self.blobs[path]
