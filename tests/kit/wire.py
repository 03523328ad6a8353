"""Servers on loopback that send exact bytes, with or without TLS, and a proxy that tunnels."""

import asyncio
import contextlib
import datetime
import re
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

CLOSE = object()


def answer(body=b"ok", *headers, status=b"200 OK"):
    return b"\r\n".join([b"HTTP/1.1 " + status, b"Content-Length: %d" % len(body), *headers, b"", body])


class WireServer:
    """An answer is a list of steps: bytes to send, an event to wait for, or CLOSE. With none queued it says `ok`."""

    def __init__(self):
        self.answers, self.heads, self.bodies, self.writers = [], [], [], []
        self.hung_up = asyncio.Event()
        self.has_request = asyncio.Event()
        self.reads_bodies = True

    async def start(self, tls=None):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        return self

    def close(self):
        self._server.close()
        for writer in self.writers:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self.writers.append(writer)
        # uvloop raises RuntimeError for a write after the client has gone.
        with contextlib.suppress(asyncio.IncompleteReadError, OSError, RuntimeError), contextlib.closing(writer):
            while await self._serve_request(reader, writer):
                pass
        self.hung_up.set()

    async def _serve_request(self, reader, writer):
        self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        if self.reads_bodies and (length := re.search(r"\nContent-Length: (\d+)", head)):
            self.bodies.append(await reader.readexactly(int(length[1])))
        self.has_request.set()
        if head.startswith("CONNECT") and not self.answers:
            return await _tunnel(reader, writer, int(head.split()[1].rpartition(":")[2]))
        for step in self.answers.pop(0) if self.answers else [answer()]:
            if step is CLOSE:
                return False
            if isinstance(step, asyncio.Event):
                await step.wait()
            else:
                writer.write(step)
                await writer.drain()
                await asyncio.sleep(0)
        return True


async def _tunnel(reader, writer, port):
    """It goes to this port of loopback, whichever host was asked for."""

    async def copy(source, sink):
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while data := await source.read(65_536):
                sink.write(data)

    onward_reader, onward_writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
    await asyncio.gather(copy(reader, onward_writer), copy(onward_reader, writer))
    return False


def self_signed(stage, *hosts):
    """A server's TLS context, and the file of its certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=Callsheet tests"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host) for host in hosts]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_text = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
    certificate_file = stage.new_file(".pem", certificate.public_bytes(pem).decode())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    Path(key_of(certificate_file)).write_text(key_text)
    context.load_cert_chain(certificate_file, key_of(certificate_file))
    return context, str(certificate_file)


def key_of(certificate_file):
    return f"{certificate_file}.key"
