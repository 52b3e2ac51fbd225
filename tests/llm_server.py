"""An OpenAI-compatible server on loopback, whose faults a test chooses."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from vqagen.shifts.persona.definitions import load_personas

_GREETINGS = "Hey,|Hi,|Hello,|Yo,|Oi,|Sir,|Excuse me,|Please tell me,|Sorry,|I wonder,|Teacher,|Okay,|Well,|Mate,|Um,"
OPENERS = dict(zip(load_personas(), _GREETINGS.split("|"), strict=True))
_NAMES = {persona.description: name for name, persona in load_personas().items()}


def completion(content, finish="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    usage = {"prompt_tokens": 550, "completion_tokens": 160}
    return 200, {"choices": [{"index": 0, "finish_reason": finish, "message": message}], "usage": usage}, {}


def failure(status, message="failed", headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


def question_in(body):
    content = body["messages"][-1]["content"]
    return json.loads(content).get("question") if content.startswith("{") else content


def personas_in(body):
    """Each key of the reply that is asked for, with its persona's name."""
    speakers = re.findall(r"^- (\d+): (.*)", body["messages"][0]["content"], re.MULTILINE)
    return {key: _NAMES.get(description) for key, description in speakers}


def rewrites_for(body):
    question = question_in(body)
    return {
        key: f"{OPENERS.get(name, 'Ahem,')} {question[0].lower()}{question[1:]}"
        for key, name in personas_in(body).items()
    }


def good_reply(body):
    if question_in(body) is None:
        return completion('{"same_answer": true}')
    rewrites = rewrites_for(body)
    return completion(json.dumps(rewrites) if rewrites else f"Hey, {question_in(body)}")


class LLMServer(ThreadingHTTPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond = good_reply
        self.models, self.key = ["test-model"], None
        self.requests, self.times = [], []
        self.active = self.most_active = 0
        self.lock = threading.Lock()
        self.files, self.batches, self.batch_requests = {}, {}, []
        self.batch_status, self.lose_batch_replies = "completed", 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # Clients hang up on purpose.

    def script(self, *replies):
        """These replies first, then good ones."""
        queue = list(replies)
        self.respond = lambda body: queue.pop(0) if queue else good_reply(body)

    @property
    def questions(self):
        return [question_in(body) for body in self.requests]

    def chat(self, body):
        with self.lock:
            self.requests.append(body)
            self.times.append(time.monotonic())
            self.active += 1
            self.most_active = max(self.most_active, self.active)
        try:
            return self.respond(body)
        finally:
            with self.lock:
                self.active -= 1

    def create_batch(self, file_id):
        results = []
        for request in map(json.loads, self.files[file_id]):
            self.batch_requests.append(request["body"])
            status, body, _ = self.respond(request["body"])
            results.append({"custom_id": request["custom_id"], "response": {"status_code": status, "body": body}})
        batch_id = f"batch_{len(self.batches)}"
        self.files[f"{batch_id}_output"] = [json.dumps(result).encode() for result in reversed(results)]
        self.batches[batch_id] = {"id": batch_id, "input_file_id": file_id}
        if self.lose_batch_replies:
            self.lose_batch_replies -= 1
            return failure(504)
        return 200, self.batches[batch_id], {}

    def route(self, method, path, content):
        match method, path.partition("?")[0].split("/")[2:]:
            case "GET", ["models"]:
                return 200, {"data": [{"id": name} for name in self.models]}, {}
            case "POST", ["chat", "completions"]:
                return self.chat(json.loads(content))
            case "POST", ["files"]:
                file_id = f"file_{len(self.files)}"
                self.files[file_id] = [line for line in content.splitlines() if line.startswith(b"{")]
                return 200, {"id": file_id}, {}
            case "GET", ["files", file_id, "content"]:
                return 200, b"\n".join(self.files[file_id]), {}
            case "POST", ["batches"]:
                return self.create_batch(json.loads(content)["input_file_id"])
            case "GET", ["batches"]:
                return 200, {"data": list(self.batches.values()), "has_more": False}, {}
            case "GET", ["batches", batch_id] if batch_id in self.batches:
                output = f"{batch_id}_output" if self.batch_status == "completed" else None
                return 200, self.batches[batch_id] | {"status": self.batch_status, "output_file_id": output}, {}
        return failure(404)


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        given = self.headers.get("Authorization")
        if self.server.key and given != f"Bearer {self.server.key}":
            status, body, headers = failure(401, f"Incorrect key: {given}")
        else:
            status, body, headers = self.server.route(self.command, self.path, content)
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(payload), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass
