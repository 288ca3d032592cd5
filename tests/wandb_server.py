"""A stand-in for W&B's server, on loopback, that the real client talks to."""

import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

API_KEY = "0" * 40
USER = "someone"


class Server(ThreadingHTTPServer):
    """`runs` maps `entity/project/id` to what arrived, and `traffic` holds every request whole."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.runs = defaultdict(
            lambda: SimpleNamespace(fields={}, rows=[], summary={}, exit_code=None)
        )
        self.traffic, self.artifacts, self.uploads = [], [], {}
        self.trials = []  # What sweep agents are handed: (run id, parameters).
        self.sweep = None
        self.is_down = False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, *_):
        """A client that is killed drops its connections."""

    def answer(self, query, given):
        if "upsertBucket" in query:
            return {"upsertBucket": self._upsert(given)}
        if "RunResumeStatus" in query:
            return {"model": self._resume_status(given)}
        if "createRunFiles" in query:
            files = [{"name": x, "uploadUrl": f"{self.url}/upload/{x}"} for x in given["files"]]
            return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
        if "createArtifact(" in query:
            self.artifacts.append(given["input"])
            # As if it were there already, which spares the upload of its files.
            artifact = {"id": "a", "state": "COMMITTED", "artifactSequence": {}}
            return {"createArtifact": {"artifact": artifact}}
        if "query ArtifactType(" in query:
            return {"project": {"artifact": None}}
        if "createAgent" in query:
            return {"createAgent": {"agent": {"id": "agent"}}}
        if "agentHeartbeat" in query:
            commands = json.dumps([self._next_trial()] if self.trials else [])
            return {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": commands}}
        if re.search(r"\bsweep\(", query):
            sweep = {"id": "s", "name": "sweep1", "state": "RUNNING", "runs": {"edges": []}}
            return {"project": {"sweep": {**sweep, "config": json.dumps(self.sweep)}}}
        viewer = {"id": "u", "entity": USER, "username": USER, "flags": "{}"}
        return {"viewer": {**viewer, "teams": {"edges": []}}, "serverInfo": {"features": []}}

    def stream(self, path, content):
        run = self.runs[path]
        files = {name: x["content"] for name, x in content.get("files", {}).items()}
        run.rows += map(json.loads, files.get("wandb-history.jsonl", []))
        for line in files.get("wandb-summary.json", []):
            run.summary = json.loads(line)
        run.exit_code = content.get("exitcode", run.exit_code)

    def _upsert(self, given):
        if len(given.get("jobType") or "") > 64:
            raise ValueError("the job type is over 64 characters")
        entity, project = given.get("entity") or USER, given["project"]
        run = self.runs[f"{entity}/{project}/{given['name']}"]
        run.fields |= {key: value for key, value in given.items() if value is not None}
        place = {"id": "p", "name": project, "entity": {"id": "e", "name": entity}}
        names = {key: run.fields.get(key) for key in ("name", "displayName", "config")}
        return {"bucket": {"id": given["name"], **names, "project": place}, "inserted": True}

    def _resume_status(self, given):
        run = self.runs.get(f"{given.get('entity') or USER}/{given['project']}/{given['name']}")
        bucket = run and {
            "name": given["name"],
            "config": "{}",
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.rows),
            "historyTail": json.dumps([json.dumps(row) for row in run.rows[-1:]]),
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
            "wandbConfig": '{"t": 1}',
        }
        return {"name": given["project"], "entity": {"name": USER}, "bucket": bucket}

    def _next_trial(self):
        run_id, parameters = self.trials.pop(0)
        values = {name: {"value": value} for name, value in parameters.items()}
        return {"type": "run", "run_id": run_id, "program": "", "args": values}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self._body()
        if self.server.is_down:
            return self._reply({}, 503)
        if stream := re.fullmatch("/files/(.+)/file_stream", self.path):
            self.server.stream(stream[1], json.loads(body))
            return self._reply({})
        if self.path != "/graphql":
            return self._reply({}, 404)
        request = json.loads(body)
        try:
            self._reply({"data": self.server.answer(request["query"], request.get("variables"))})
        except ValueError as error:
            self._reply({"errors": [{"message": str(error)}]}, 400)

    def do_PUT(self):
        self.server.uploads[self.path.removeprefix("/upload/")] = self._body()
        self._reply({})

    def log_message(self, *_):
        pass

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.server.traffic.append(self.path.encode() + b"\n" + body)
        return body

    def _reply(self, content, status=200):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
