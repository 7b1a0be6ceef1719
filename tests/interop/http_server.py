"""Serves the current directory, and a WebSocket echo. It prints the address of each."""

import asyncio
from http.server import HTTPServer, SimpleHTTPRequestHandler

from websockets.server import serve


class Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"


async def echo(socket):
    async for message in socket:
        await socket.send(message)


async def main():
    files = HTTPServer(("127.0.0.1", 0), Files)
    print(f"http 127.0.0.1:{files.server_port}", flush=True)
    async with serve(echo, "127.0.0.1", 0) as server:
        print(f"websocket 127.0.0.1:{list(server.sockets)[0].getsockname()[1]}", flush=True)
        await asyncio.to_thread(files.serve_forever)


asyncio.run(main())
