"""A real MONAI Label server, set up and started by the Makefile, and a plain HTTP client for it."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode

import pytest

TIMEOUT_SECONDS = 900


class HttpResponse(NamedTuple):
    status: int
    body: bytes

    def decode_json(self, status=200):
        assert self.status == status, self.body
        return json.loads(self.body)


class Server:
    def __init__(self, root, studies):
        self.root, self.studies, self.log = root, studies, studies.parent / "server.log"
        self.temporary_directory = studies.parent / "temporary"
        self.temporary_directory.mkdir()

    def start_process(self, options=""):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        # Without stored bytecode, each of the server's processes would compile torch again.
        environment = os.environ | {
            "TMPDIR": str(self.temporary_directory),
            "PYTHONDONTWRITEBYTECODE": "",
            "OMP_NUM_THREADS": "1",
        }
        command = ["make", "label", f"STUDIES={self.studies}", f"OPTIONS=--port {self.port} {options}"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.root, env=environment, stdout=log, stderr=log, start_new_session=True
            )
        self.wait_until(lambda: self.send_request("GET", "/info/").status == 200)

    def stop_process(self):
        """As Ctrl-C does."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
            self.process.wait(TIMEOUT_SECONDS)

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionRefusedError):
                if condition():
                    return
            time.sleep(0.3)
        pytest.fail(self.log.read_text()[-4000:])

    def send_request(self, method, path, body=None, headers=(), **query):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request(method, f"{path}?{urlencode(query)}", body, dict(headers))
            response = connection.getresponse()
            return HttpResponse(response.status, response.read())

    def post_json(self, path, params=(), **query):
        return self.send_request("POST", path, json.dumps(dict(params)), {"Content-Type": "application/json"}, **query)

    def send_form(self, method, path, params=(), files=(), **query):
        """`files` holds (field, file name, content)."""
        parts = [('name="params"', json.dumps(dict(params)).encode())]
        parts += [(f'name="{field}"; filename="{name}"', content) for field, name, content in files]
        body = b"".join(
            f"--delineo\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode() + content + b"\r\n"
            for names, content in parts
        )
        headers = {"Content-Type": "multipart/form-data; boundary=delineo"}
        return self.send_request(method, path, body + b"--delineo--\r\n", headers, **query)

    def request_inference(self, image, model="fetal-head", output="json", **params):
        return self.send_form("POST", f"/infer/{model}", params, image=image, output=output)

    def submit_label(self, image, name, content, tag="final", **params):
        return self.send_form("PUT", "/datastore/label", params, [("label", name, content)], image=image, tag=tag)


@pytest.fixture(scope="module")
def server(root, studies):
    server = Server(root, studies)
    try:
        server.start_process()
        yield server
    finally:
        server.stop_process()
