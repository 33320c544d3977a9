"""Real clients' habits, and clients that stall."""

import gzip
import json
import shutil
import socket
import subprocess
import time
import zlib

import pytest

JAVA = """
import java.net.URI;
import java.net.http.*;
import java.nio.file.Path;

class Post {
    public static void main(String[] args) throws Exception {
        var client = HttpClient.newHttpClient();
        var body = HttpRequest.BodyPublishers.ofFile(Path.of(args[1]));
        var request = HttpRequest.newBuilder(URI.create(args[0])).POST(body).build();
        for (int turn = 0; turn < 2; turn++)
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""


def exchange(server, *parts):
    """All that the server says before it closes the connection."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        for part in parts:
            connection.sendall(part)
            time.sleep(0.02)
        return connection.makefile("rb").read()


@pytest.mark.parametrize("client", ["java", "curl"])
def test_a_client_that_offers_http2_is_answered(server, model, rows, write, client):
    if not shutil.which("javac" if client == "java" else client):
        pytest.skip(f"needs {client}")
    url, body = f"http://127.0.0.1:{server.port}/predict", write(json.dumps({"rows": rows}), "body")
    command = {
        "java": ["java", write(JAVA, "Post.java"), url, body],
        "curl": ["curl", "-s", "--noproxy", "*", "--http2", "-w", "\\n", "-d", f"@{body}", url, url],
    }
    answers = subprocess.run(command[client], capture_output=True, text=True, check=True).stdout.splitlines()
    assert list(map(json.loads, answers)) == [{"probabilities": model.predict(rows).tolist()}] * 2


@pytest.mark.parametrize("cut", [20, 70, -5, None])
def test_an_offer_is_passed_over_wherever_its_bytes_are_cut(server, rows, cut):
    body = json.dumps({"rows": rows[:1]}).encode()
    head = b"POST /predict HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\nConnection: Upgrade%b\r\nContent-Length: %d\r\n\r\n"
    both = head % (b"", len(body)) + body + head % (b"\r\nConnection: close", len(body)) + body
    assert exchange(server, both[:cut], both[cut or len(both) :]).count(b'{"probabilities":[0.') == 2


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("Deflate", zlib.compress)])
def test_a_packed_body_is_read(server, model, rows, encoding, pack):
    body, headers = pack(json.dumps({"rows": rows}).encode()), {"Content-Encoding": encoding}
    assert server.ask("/predict", body, headers) == (200, {"probabilities": model.predict(rows).tolist()})
    assert "not one whole" in server.ask("/predict", body[:-9], headers)[1]["error"]
    assert server.ask("/predict", pack(bytes(9 << 20)), headers)[0] == 413
    assert server.ask("/predict", body, {"Content-Encoding": "br"})[0] == 415


def test_long_headers_are_refused(server):
    assert server.ask("/v2", headers={"Cookie": "a" * 60_000})[0] == 200
    assert exchange(server, b"GET /v2 HTTP/1.1\r\nHost: a\r\nCookie: " + b"a" * 65_502).startswith(
        b"HTTP/1.1 431"
    )


def test_a_stalled_client_is_let_go_but_an_idle_one_is_not(server):
    idle = server.connect()
    idle.request("GET", "/v2")
    idle.getresponse().read()
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as in_head:
        in_head.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-")
        in_body = exchange(server, b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{")
        assert in_body.startswith(b"HTTP/1.1 408") and in_head.recv(99).startswith(b"HTTP/1.1 408")
    idle.request("GET", "/v2")
    assert idle.getresponse().status == 200
    idle.close()


def test_a_client_that_waits_to_be_asked_for_its_body_is(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(
            b"POST /predict HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 11\r\n\r\n"
        )
        assert connection.recv(999).startswith(b"HTTP/1.1 100")
        connection.sendall(b'{"rows":[]}')
        assert connection.recv(999).startswith(b"HTTP/1.1 200")
