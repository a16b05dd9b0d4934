"""The few routes of the Hub that an upload calls, on loopback."""

import base64
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Routes)
        self.address, self.repos = f"http://127.0.0.1:{self.server_port}", {}
        self.free_plan = self.downloads_fail = False


class _Routes(BaseHTTPRequestHandler):
    def do_GET(self):
        if file := re.fullmatch(r"(?:/datasets|/spaces)?/([^/]+/[^/]+)/resolve/\w+/(.+)", self.path):
            if self.server.downloads_fail:
                return self._send({"error": "Internal error"}, 500)
            return self._send(self.server.repos[file[1]]["files"][file[2]])
        _, name, action = self._place()
        if (repo := self.server.repos.get(name)) is None:
            return self._send({"error": "Repository not found"}, 404)
        if action == "tree":
            self._send([{"type": "file", "path": path, "size": 1, "oid": "0"} for path in repo["files"]])
        else:
            self._send({"id": name, "private": repo["private"]})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/validate-yaml":
            return self._send({})
        if self.path == "/api/repos/create":
            return self._create(json.loads(body))
        _, name, action = self._place()
        if action == "preupload":
            files = json.loads(body)["files"]
            return self._send({"files": [each | {"uploadMode": "regular", "shouldIgnore": False} for each in files]})
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                self.server.repos[name]["files"][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del self.server.repos[name]["files"][line["value"]["path"]]
        return self._send({"commitUrl": f"{self.server.address}/{name}/commit/{'0' * 40}", "commitOid": "0" * 40})

    def log_message(self, *arguments):
        pass

    def _create(self, asked):
        name = f"{asked['organization']}/{asked['name']}"
        if self.server.free_plan and asked.get("sdk") == "gradio" and "hardware" not in asked:
            return self._send({"error": "Subscription required"}, 402)
        status = 409 if name in self.server.repos else 200
        repo = {
            "type": asked["type"],
            "sdk": asked.get("sdk"),
            "private": asked["visibility"] == "private",
            "files": {},
        } | {key: asked[key] for key in asked.keys() & {"hardware"}}
        self.server.repos.setdefault(name, repo)
        self._send({"url": f"{self.server.address}/{name}"}, status)

    def _place(self):
        return re.match(r"/api/(\w+)s/([^/]+/[^/?]+)/?(\w*)", self.path).groups()

    def _send(self, content, status=200):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
