"""Servers that speak just enough of a database's protocol to start TLS and ask for the password."""

import socket
import ssl
import struct
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def certificate(folder: Path, name: str, signer: str | None = None, host: str | None = "localhost") -> Path:
    """Makes `name.pem` and `name.key`: self-signed as an authority's is, unless there is a signer. Without a host it
    is of version 1, and so has no name but `name`."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem"
    if signer:
        command += f" -CA {signer}.pem -CAkey {signer}.key"
    if host:
        command += f" -addext subjectAltName=DNS:{host}" + " -addext basicConstraints=CA:FALSE" * bool(signer)
    else:
        usage = subprocess.run(["openssl", "req", "-help"], capture_output=True, check=False)
        command += " -config /dev/null" + " -x509v1" * (b"-x509v1" in usage.stdout + usage.stderr)
    subprocess.run(command.split(), cwd=folder, capture_output=True, check=True)
    return folder / f"{name}.pem"


def revocation_list(folder: Path, signer: str, revoked: str) -> Path:
    """Makes a list in which an authority of `certificate` revokes one of its certificates."""
    (folder / "index").write_text("")
    (folder / "number").write_text("01\n")
    settings = "database=index\ncrlnumber=number\ndefault_md=sha256\ndefault_crl_days=2"
    (folder / "ca.cnf").write_text(f"[ca]\ndefault_ca=own\n[own]\n{settings}\n")
    for action in (f"-revoke {revoked}.pem", f"-gencrl -out {revoked}.crl"):
        command = f"openssl ca -config ca.cnf -cert {signer}.pem -keyfile {signer}.key {action}"
        subprocess.run(command.split(), cwd=folder, capture_output=True, check=True)
    return folder / f"{revoked}.crl"


@contextmanager
def impostor(backend: str, shown: Path, connections: int = 1) -> Iterator[tuple[int, bytearray]]:
    """Serves connections with a certificate. Gives the port, and a buffer for what the client says over TLS."""
    tls, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), bytearray()
    tls.load_cert_chain(shown, shown.with_suffix(".key"))

    def serve(listener: socket.socket) -> None:
        with suppress(OSError), listener.accept()[0] as plain:
            if backend == "postgres":
                plain.recv(8, socket.MSG_WAITALL)
                plain.sendall(b"S")
                wants_password = b"R" + struct.pack("!II", 8, 3)
            else:
                plain.sendall(_mysql_packet(0, _mysql_greeting()))
                plain.recv(36, socket.MSG_WAITALL)
                wants_password = _mysql_packet(3, b"\x01\x04")
            with tls.wrap_socket(plain, server_side=True) as secured:
                heard.extend(secured.recv(4096))
                secured.sendall(wants_password)
                heard.extend(secured.recv(4096))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        for _ in range(connections):
            threading.Thread(target=serve, args=[listener], daemon=True).start()
        yield listener.getsockname()[1], heard


def _mysql_greeting() -> bytes:
    capabilities = struct.pack("<HBHHB", 0xFFFF, 45, 2, 0x01FF, 21)
    salt = b"s" * 8 + b"\0", b"s" * 12 + b"\0"
    return b"\x0a8.4.0\0" + bytes(4) + salt[0] + capabilities + bytes(10) + salt[1] + b"caching_sha2_password\0"


def _mysql_packet(sequence: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "little") + bytes([sequence]) + payload
