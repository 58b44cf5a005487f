import pytest

from monitor.model.config_file import load_config
from monitor.setup.keys import add_secrets
from tests.daemon import setwatch

CONFIGS = {
    "plain": '# mine\n[http]\nlisten = "0.0.0.0:9470"  # phones\n\n[silence]\nhold_s = 5\n',
    "windows": '\ufeff# mine\r\n[HTTP]\r\nListen = "0.0.0.0:9470"\r\n[silence]\r\nhold_s = 5',
    "inline": '# mine\nhttp = { listen = "0.0.0.0:9470" }\n[silence]\nhold_s = 5\n',
    "dotted": '# mine\nhttp.listen = "0.0.0.0:9470"\n[silence]\nhold_s = 5\n',
}


@pytest.mark.parametrize("text", CONFIGS.values(), ids=CONFIGS)
def test_a_token_joins_the_table_that_is_there_and_is_never_replaced(tmp_path, text):
    (path := tmp_path / "booth.toml").write_bytes(text.encode())
    path.chmod(0o644)
    said = add_secrets(path)
    config = load_config(path)
    assert (config.http.listen, config.silence.hold_s) == ("0.0.0.0:9470", 5)
    assert config.http.token not in said and not config.zmq.secret_key
    assert "# mine" in path.read_text() and path.stat().st_mode & 0o777 == 0o640
    add_secrets(path)
    assert load_config(path) == config and list(tmp_path.iterdir()) == [path]


def test_zeromq_gets_keys_if_it_is_exposed_and_a_loopback_link_says_it_is_no_use(tmp_path):
    (path := tmp_path / "booth.toml").write_text('[zmq]\npublish = "tcp://*:9471"\n')
    assert "server_key" in setwatch("keys", "-c", path).stdout
    config = load_config(path)
    assert config.zmq.secret_key and config.zmq.clients
    link = setwatch("link", "-c", path)
    assert config.http.token in link.stdout and "this machine only" in link.stderr
