import asyncio

import httpx
import pytest

from faultwise.line import server
from faultwise.line.station import Station
from faultwise.tracker import Tracker

FILES = [("files", ("a.tiff", b"first")), ("files", ("b.tiff", b"second"))]


@pytest.fixture
def judged(monkeypatch):
    """The names that reach the judge, and so the drift monitor."""
    names = []

    def judge(self, parts, causes):
        names.extend(part.name for part in parts)
        return [{}] * len(parts)

    monkeypatch.setattr(Station, "judge", judge)
    return names


@pytest.fixture
def post(model):
    transport = httpx.ASGITransport(server.create_app(Station(model, None, Tracker()), 1, ["localhost"]))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost:8000")
    return lambda path, **request: asyncio.run(client.post(path, **request)).status_code


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"origin": "http://localhost:8000"}, 200),
        ({"origin": "https://behind-a-proxy.example", "sec-fetch-site": "same-origin"}, 200),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://localhost:9000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"origin": "http://localhost:9000", "sec-fetch-site": "same-site"}, 403),
    ],
)
def test_only_programs_and_the_servers_own_page_may_post(post, judged, headers, status):
    assert post("/predict", files=FILES, headers=headers) == status
    assert judged == (["a.tiff", "b.tiff"] if status == 200 else [])


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_a_body_that_is_cut_anywhere_is_refused(post, judged, step):
    request = httpx.Request("POST", "/", files=FILES)
    body, headers = request.read().rstrip(), {"content-type": request.headers["content-type"]}

    async def pieces(content):
        for start in range(0, len(content), step):
            yield content[start : start + step]

    statuses = {post("/predict", content=pieces(body[:end]), headers=headers) for end in range(len(body))}
    assert statuses == {400} and not judged
    for whole in (body, body + b"\r\nan epilogue"):
        assert post("/predict", content=pieces(whole), headers=headers) == 200
    assert judged == ["a.tiff", "b.tiff"] * 2
