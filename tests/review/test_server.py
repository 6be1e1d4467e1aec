import os
import re
import socket
from pathlib import Path
from queue import Queue
from urllib.request import url2pathname

import pytest
from werkzeug.serving import BaseWSGIServer

from delineo.cli import main


def test_browser_gets_the_token_from_a_private_file(directory, monkeypatch, capsys):
    opened_urls, observations = Queue(), {}

    def inspect_server(server):
        url = opened_urls.get(timeout=30)
        path = Path(url2pathname(url.removeprefix("file://")))
        observations.update(url=url, text=path.read_text(), mode=path.stat().st_mode, host=server.server_address[0])
        server.server_close()

    monkeypatch.setattr("webbrowser.open", opened_urls.put)
    monkeypatch.setattr(BaseWSGIServer, "serve_forever", inspect_server)
    assert main(["review", str(directory.path)]) == 0
    token = re.search(r"#token=(\S{32})", capsys.readouterr().out)[1]
    assert token in observations["text"] and token not in observations["url"]
    assert observations["host"] == "127.0.0.1"
    assert os.name == "nt" or observations["mode"] & 0o077 == 0
    assert not list(directory.path.glob("open-review-*"))


@pytest.mark.parametrize("port", [None, 70_000])
def test_busy_or_invalid_port_is_named(directory, capsys, port):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(port or listener.getsockname()[1])
        assert main(["review", str(directory.path), "--no-browser", "--port", port]) == 2
    assert port in capsys.readouterr().err
