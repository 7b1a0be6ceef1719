"""tls_client.py PORT CERTIFICATES: checks a TLS echo server that wants a client's certificate."""

import os
import socket
import ssl
import sys

port, certificates = int(sys.argv[1]), sys.argv[2]

for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context(cafile=f"{certificates}/authority.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain(f"{certificates}/client.pem", f"{certificates}/client.key")
    context.maximum_version = version
    context.set_alpn_protocols(["other", "echo"])
    session = None
    for is_resumed in (False, True):
        plain = socket.create_connection(("127.0.0.1", port), timeout=60)
        stream = context.wrap_socket(plain, server_hostname="a.example.test", session=session)
        assert stream.selected_alpn_protocol() == "echo"
        assert stream.session_reused == is_resumed
        with stream.makefile("rb") as replies:
            for size in (1, 16384, 16385, 100_000):
                message = os.urandom(size)
                stream.sendall(message)
                assert replies.read(size) == message
        session = stream.session
        # It fails unless the server answers close_notify with its own.
        stream.unwrap().close()
