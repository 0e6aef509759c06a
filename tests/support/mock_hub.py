"""The Hugging Face Hub on loopback, with its documented redirects, paging and rate limits.

Run as `mock_hub.py FOLDER HOME DELAY`, it serves that folder as the data set owner/name, with that
delay before each answer, and prints its clients' variables.
"""

import collections
import hashlib
import json
import re
import sys
import threading
import urllib.parse
from pathlib import Path

from faulty_server import Fault, FaultyServer, Handler

API = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)(?:/(.*))?)?")
RESOLVE = re.compile(r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.*)")
CACHED = re.compile(r"/api/resolve-cache/datasets/([^/]+/[^/]+)/([^/]+)/(.*)")
# Git holds these itself. All other files are in the store for large ones, on another host.
IN_GIT = (".md", ".txt")


def refusal(status, code):
    return Fault(status, headers={"X-Error-Code": code})


def as_json(value, headers=None):
    return Fault(200, json.dumps(value).encode(), headers or {})


class HubHandler(Handler):
    def do_HEAD(self):
        self.do_GET()

    def answer(self, request, fault):
        self.server.closing.wait(self.server.delay)
        if self.command == "GET":
            return super().answer(request, fault)
        status, headers, body = self.content(request, fault)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)} | fault.headers).items():
            self.send_header(name, str(value))
        return self.end_headers()


class MockHub:
    """`server` is the Hub, and `store` the host of the signed URLs that it redirects to."""

    def __init__(self):
        self.server, self.store = FaultyServer(), FaultyServer()
        self.server.RequestHandlerClass = self.store.RequestHandlerClass = HubHandler
        self.server.decide, self.store.decide = self.decide, self.check_signature
        self.server.delay = self.store.delay = 0
        self.url = self.server.url
        self.commits = {}  # Each has its files' hashes and sizes, by their paths.
        self.refs = collections.defaultdict(dict)  # By repository.
        self.renamed = {}
        self.token = None  # If set, all repositories are private.
        self.gated = False
        self.page_size = 1000
        self.link_host = self.url
        self.signature = 1  # Raise it to have the signed URLs expire.
        self.quota = {"api": 1000, "resolvers": 5000}
        self.refusals_per_window = None  # A window ends after so many, and not by the clock.
        self.seconds_to_reset = 1
        self.used, self.refused = collections.Counter(), collections.Counter()
        self.resolutions = collections.Counter()  # By path.

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.__exit__()
        self.store.__exit__()

    def commit(self, files, repo="owner/name", ref="main"):
        entries = {}
        for path, data in sorted(files.items()):
            oid = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            entries[path] = oid, len(data)
            # The store's ETag is another hash than any in the listing.
            self.store.put(oid, data)
        commit = hashlib.sha1(repr((self.url, repo, entries)).encode()).hexdigest()
        self.commits[commit] = entries
        self.refs[repo] |= {ref: commit, commit: commit, commit[:7]: commit}
        return commit

    def check_signature(self, request):
        return None if request.query.get("Signature") == str(self.signature) else Fault(403)

    def spend(self, bucket):
        """The refusal, if the quota is used up."""
        if self.used[bucket] < self.quota[bucket]:
            self.used[bucket] += 1
            return None
        self.refused[bucket] += 1
        if self.refusals_per_window and self.refused[bucket] % self.refusals_per_window == 0:
            self.used[bucket] = 0
        policy = f'"fixed window";"{bucket}";q={self.quota[bucket]};w=300'
        left = f'"{bucket}";r=0;t={self.seconds_to_reset}'
        return Fault(429, headers={"RateLimit": left, "RateLimit-Policy": policy})

    def decide(self, request):
        target = request.target.partition("?")[0]
        resolve, cached = RESOLVE.fullmatch(target), CACHED.fullmatch(target)
        match = resolve or cached or API.fullmatch(target)
        if not match:
            return Fault(404)
        if not cached and (limited := self.spend("resolvers" if resolve else "api")):
            return limited
        repo, *rest = (urllib.parse.unquote(part or "") for part in match.groups())
        if repo in self.renamed:
            moved = request.target.replace(repo, self.renamed[repo], 1)
            return Fault(307, headers={"Location": moved})
        allowed = not self.token or request.headers.get("authorization") == f"Bearer {self.token}"
        if repo not in self.refs or not allowed:
            return refusal(401, "RepoNotFound")
        commit = self.refs[repo].get(rest[-2] or "main")
        if not commit:
            return refusal(404, "RevisionNotFound")
        if resolve or cached:
            return self.file(request, repo, commit, rest[-1], bool(cached))
        if rest[0] == "tree":
            return self.tree(request, commit, rest[-1])
        return as_json({"id": repo, "sha": commit})

    def file(self, request, repo, commit, path, cached):
        if self.gated:
            return refusal(403, "GatedRepo")
        if path not in self.commits[commit]:
            return refusal(404, "EntryNotFound")
        oid, size = self.commits[commit][path]
        if cached:
            self.server.files[request.path] = self.store.files[oid][0], f'"{oid}"'
            return None
        self.resolutions[path] += 1
        headers = {"X-Repo-Commit": commit, "X-Linked-ETag": f'"{oid}"', "X-Linked-Size": size}
        if path.endswith(IN_GIT):
            location = f"/api/resolve-cache/datasets/{repo}/{commit}/{urllib.parse.quote(path)}"
            return Fault(307, headers=headers | {"Location": location})
        location = f"{self.store.url}/{oid}?Signature={self.signature}"
        return Fault(302, headers=headers | {"Location": location})

    def tree(self, request, commit, folder):
        recursive = request.query.get("recursive", "").lower() == "true"
        start = f"{folder}/" if folder else ""
        entries = {}
        for path, (oid, size) in self.commits[commit].items():
            parts = path.removeprefix(start).split("/") if path.startswith(start) else []
            for depth in range(1, len(parts) + 1 if recursive else min(len(parts), 1) + 1):
                name = start + "/".join(parts[:depth])
                entries[name] = {"type": "directory", "oid": "0" * 40, "size": 0, "path": name}
                if name == path:
                    entries[name] |= {"type": "file", "oid": oid, "size": size}
        if not entries and folder:
            return refusal(404, "EntryNotFound")
        first = int(request.query.get("cursor", "0=").removesuffix("="))
        end, headers = first + self.page_size, {}
        if end < len(entries):
            query = urllib.parse.urlencode(request.query | {"cursor": f"{end}="})
            path = request.target.partition("?")[0]
            headers["Link"] = f'<{self.link_host}{path}?{query}>; rel="next"'
        return as_json(list(entries.values())[first:end], headers)


def client_variables(url, home):
    """An environment in which the Hub's own clients reach this mock, and nothing else."""
    return {
        "HF_ENDPOINT": url,
        "HF_HOME": str(home),
        "HF_TOKEN": "hf_dummy",
        "HF_HUB_OFFLINE": "0",
        "TRANSFORMERS_OFFLINE": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "https_proxy": "http://127.0.0.1:1",
        "no_proxy": "127.0.0.1",
    }


if __name__ == "__main__":
    root = Path(sys.argv[1])
    with MockHub() as hub:
        hub.quota = dict.fromkeys(hub.quota, 10**9)
        paths = [path for path in root.rglob("*") if path.is_file()]
        hub.commit({str(path.relative_to(root)): path.read_bytes() for path in paths})
        hub.server.delay = hub.store.delay = float(sys.argv[3])
        print(json.dumps(client_variables(hub.url, sys.argv[2])), flush=True)
        threading.Event().wait()
