"""Who may reach the test's own server."""

import http.client
import socket
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from bttadg_sk.session.server import PageServer

UPGRADE_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    report_path = tmp_path_factory.mktemp("output") / "report.html"
    report_path.write_text("<p>A report</p>")
    with closing(PageServer(0, report_path)) as server:
        yield server


def send_request(server, path, query=None, **headers):
    url = urlsplit(server.url)
    headers |= UPGRADE_HEADERS if path == "/socket" else {}
    with closing(http.client.HTTPConnection(url.hostname, url.port)) as connection:
        query = url.query if query is None else query
        connection.request("GET", f"{path}?{query}", headers=headers)
        return connection.getresponse()


@pytest.mark.parametrize(
    ("path", "status"), [("/", 200), ("/report", 200), ("/socket", 101)]
)
def test_server_needs_token_host_and_origin(server, path, status):
    url = urlsplit(server.url)
    assert send_request(server, path).status == status
    assert send_request(server, path, Origin=f"http://{url.netloc}").status == status
    assert send_request(server, path, Host=f"localhost:{url.port}").status == status
    for query in ("", "token=", url.query[:-1], "token=%C3%A9"):
        assert send_request(server, path, query).status == 403
    for origin in ("null", "http://example.invalid", "http://127.0.0.1:1"):
        assert send_request(server, path, Origin=origin).status == 403
    assert send_request(server, path, Host=f"example.invalid:{url.port}").status == 403


def test_server_listens_on_loopback_and_forbids_other_sources(server):
    assert server._socket.getsockname()[0] == "127.0.0.1"
    for path in ("/", "/report"):
        response = send_request(server, path)
        assert "default-src 'none'" in response.getheader("Content-Security-Policy")
        assert response.getheader("Referrer-Policy") == "no-referrer"


def test_server_reports_port_in_use(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        pytest.raises(OSError, match="Choose another --port"),
    ):
        PageServer(other.getsockname()[1], tmp_path / "report.html")
