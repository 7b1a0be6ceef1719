"""http_client.py ADDRESS DIR: checks the example `http` with http.client and websockets."""

import asyncio
import http.client
import os
import sys
from pathlib import Path

from websockets.client import connect

address, folder = sys.argv[1], Path(sys.argv[2])


def check_http():
    connection = http.client.HTTPConnection(address, timeout=60)
    connection.connect()
    first_socket = connection.sock
    large = (folder / "large").read_bytes()
    for method, path, body, status, expected in [
        ("GET", "/plaintext", None, 200, b"Hello, World!"),
        ("HEAD", "/large", None, 200, b""),
        ("GET", "/large", None, 200, large),
        ("POST", "/echo", large, 200, large),
        ("POST", "/echo", iter([b"in ", b"chunks"]), 200, b"in chunks"),
        ("PUT", "/large", large, 405, b""),
        ("GET", "/missing", None, 404, b"404 Not Found\n"),
    ]:
        connection.request(method, path, body)
        response = connection.getresponse()
        assert (response.status, response.read()) == (status, expected), (method, path)
    assert connection.sock is first_socket


async def check_websocket():
    async with connect(f"ws://{address}/ws", max_size=None) as socket:
        for message in ("", "grüße", os.urandom(126), os.urandom(3_000_000)):
            assert isinstance(message, (str, bytes))
            await socket.send(message)
            assert await socket.recv() == message
        await socket.send(["in ", "fragments"])
        assert await socket.recv() == "in fragments"
        await (await socket.ping(b"there?"))
    assert socket.close_code == 1000


check_http()
asyncio.run(asyncio.wait_for(check_websocket(), 60))
