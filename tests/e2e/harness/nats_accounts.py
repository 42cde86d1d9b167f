"""A NATS operator, account and user with new keys, in the form that the tool nsc gives them."""

from __future__ import annotations

import base64
import binascii
import json
import os
from pathlib import Path

from .product import run

PKCS8_ED25519 = bytes.fromhex("302e020100300506032b657004220420")
LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def _nkey(data: bytes) -> str:
    return base64.b32encode(data + binascii.crc_hqx(data, 0).to_bytes(2, "little")).decode().rstrip("=")


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class _Key:
    def __init__(self, path: Path, kind: str) -> None:
        secret, prefix = os.urandom(32), LETTERS.index(kind) << 3
        path.write_bytes(PKCS8_ED25519 + secret)
        self.path = path
        public = run("openssl", "pkey", "-inform", "DER", "-in", path, "-pubout", "-outform", "DER", text=False).stdout
        self.public = _nkey(bytes([prefix]) + public[-32:])
        self.seed = _nkey(bytes([LETTERS.index("S") << 3 | prefix >> 5, (prefix & 31) << 3]) + secret)

    def vouch(self, subject: _Key, kind: str, **more: object) -> str:
        claims = {"iss": self.public, "sub": subject.public, "nats": {"type": kind, "version": 2, **more}}
        text = ".".join(_base64(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, claims))
        claims_file = self.path.with_suffix(".claims")
        claims_file.write_text(text)
        sign = ["pkeyutl", "-sign", "-rawin", "-keyform", "DER", "-inkey", self.path, "-in", claims_file]
        return f"{text}.{_base64(run('openssl', *sign, text=False).stdout)}"


def make_operator(folder: Path) -> tuple[str, str]:
    """A server's configuration, and the .creds file of a user that may use its JetStream."""
    operator, system, account, user = (_Key(folder / f"key{i}", kind) for i, kind in enumerate("OAAU"))
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    limits = unlimited | {"conn": -1, "disk_storage": -1, "mem_storage": -1, "streams": -1, "consumer": -1}
    accounts = {
        system.public: operator.vouch(system, "account"),
        account.public: operator.vouch(account, "account", limits=limits),
    }
    config = (
        f"operator: {operator.vouch(operator, 'operator')}\nsystem_account: {system.public}\n"
        f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}"
    )
    parts = {"NATS USER JWT": account.vouch(user, "user", **unlimited), "USER NKEY SEED": user.seed}
    return config, "".join(
        f"-----BEGIN {name}-----\n{text}\n------END {name}------\n\n" for name, text in parts.items()
    )
