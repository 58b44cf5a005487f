"""`setwatch keys` and `setwatch link`: secrets for listening beyond loopback."""

from monitor.cli.options import ConfigFile


def keys() -> None:
    """Make a token and CURVE keys, for listening beyond loopback. Nothing is stored."""
    import secrets

    import zmq

    daemon_public, daemon_secret = (key.decode() for key in zmq.curve_keypair())
    client_public, client_secret = (key.decode() for key in zmq.curve_keypair())
    print(
        "# For the daemon's config. Take what you need, and keep the file private.\n"
        "[http]\n"
        f'token = "{secrets.token_urlsafe(24)}"\n\n'
        "[zmq]\n"
        f'secret_key = "{daemon_secret}"\n'
        f'clients = ["{client_public}"]\n\n'
        "# For that client, such as `setwatch tail` on another machine:\n"
        "# [zmq]\n"
        f'# secret_key = "{client_secret}"\n'
        f'# server_key = "{daemon_public}"'
    )


def link(config_file: ConfigFile = None) -> None:
    """Print the booth page's address for a phone, with its token."""
    from monitor.config.load import load_config
    from monitor.serve.web.gate import page_links

    print(*page_links(load_config(config_file).http), sep="\n")
