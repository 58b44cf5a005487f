"""Makes the secrets for listening beyond loopback, and puts them in a config."""

import secrets
import shutil
import stat
from pathlib import Path
from typing import Any

import tomlkit
import zmq

from monitor.model.config_file import load_config
from monitor.model.documents import MAX_TOML_BYTES, read_text, writing
from monitor.model.errors import InputError
from monitor.outputs.sockets import zmq_is_local

Tables = dict[str, dict[str, Any]]


def new_secrets() -> tuple[Tables, str]:
    """The daemon's tables, and the client's as a comment."""
    daemon_public, daemon_secret = (key.decode() for key in zmq.curve_keypair())
    client_public, client_secret = (key.decode() for key in zmq.curve_keypair())
    tables: Tables = {
        "http": {"token": secrets.token_urlsafe(24)},
        "zmq": {"secret_key": daemon_secret, "clients": [client_public]},
    }
    return tables, (
        "# For the ZeroMQ client, such as `setwatch tail` on another machine:\n"
        "# [zmq]\n"
        f'# secret_key = "{client_secret}"\n'
        f'# server_key = "{daemon_public}"'
    )


def show_secrets() -> str:
    tables, client = new_secrets()
    return (
        "# For the daemon's config. If it has one of these tables already, put the lines under\n"
        "# that heading, or let `setwatch keys -c CONFIG` do it. Keep the file private.\n"
        f"{tomlkit.dumps(tables)}\n{client}"
    )


def add_secrets(path: Path) -> str:
    """Adds those that the config lacks, and says what it did. None is ever replaced."""
    config, (tables, client) = load_config(path), new_secrets()
    if config.http.token:
        del tables["http"]
    keyed = config.zmq.secret_key or config.zmq.clients
    if keyed or all(map(zmq_is_local, (config.zmq.publish, config.zmq.events))):
        del tables["zmq"]
    if not tables:
        return f"{path} has the secrets that it needs. For a new one, delete the old one first."

    document: Any = tomlkit.parse(read_text(path, MAX_TOML_BYTES))
    for name, keys in tables.items():
        table = document.setdefault(_as_written(name, document), {})
        table.update({_as_written(key, table): value for key, value in keys.items()})
    _replace(path, tomlkit.dumps(document))
    added = " and ".join({"http": "a token", "zmq": "CURVE keys"}[name] for name in tables)
    said = (
        f"Added {added} to {path}, which only its owner and group can now read.\n"
        "Restart the daemon. `setwatch link` then prints the link for a phone."
    )
    return f"{said}\n\n{client}" if "zmq" in tables else said


def _as_written(name: str, table: dict[str, Any]) -> str:
    return next((key for key in table if key.lower() == name), name)


def _replace(path: Path, text: str) -> None:
    """Whole or not at all, and with its owner kept: a service reads it as another user."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    with writing(path):
        before = path.stat()
        draft.touch(0o600, exist_ok=False)
        try:
            draft.write_bytes(text.encode())
            load_config(draft)
            shutil.chown(draft, before.st_uid, before.st_gid)
            draft.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXO)
            draft.replace(path)
        except InputError as error:
            raise InputError(
                f"{path} is left as it was; copy in the lines that `setwatch keys` prints"
            ) from error
        finally:
            draft.unlink(missing_ok=True)
