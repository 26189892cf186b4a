"""TLS and the token, on loopback."""

import os
import shutil
import stat

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from serving import STILL, port_of, serve_command, started
from worldsim.cli.served import served
from worldsim.simulator.simulator import load_simulator
from worldsim_client.credentials import VARIABLE, Credentials
from worldsim_client.remote import RemoteEnv
from worldsim_client.stream import Endpoint
from worldsim_server.ports import listening_hosts
from worldsim_server.security import ServerCredentials
from worldsim_server.server import running


@pytest.fixture
def make(cli, tmp_path):
    def make(name, *words):
        cli("credentials", "--out", tmp_path / name, *words)
        return tmp_path / name

    return make


def test_only_the_servers_own_credentials_get_in_and_no_secret_is_shown(make, cli, tmp_path):
    others, ours = make("others"), make("ours")
    shown, wrong_token = "".join(cli.printed), shutil.copytree(ours / "client", tmp_path / "wrong")
    shutil.copy(others / "token", wrong_token)
    with serve_command("lab", "--port", 0, "--credentials", ours) as server:
        for address in (server.address, f"localhost:{port_of(server.address)}"):
            assert started(address, credentials=ours / "client").step(STILL)[1] == 1
        for folder, kind, message in [
            (None, ConnectionError, VARIABLE),
            (others / "client", ConnectionError, "these credentials"),
            (wrong_token, PermissionError, "refused the token"),
        ]:
            with pytest.raises(kind, match=message) as refusal:
                RemoteEnv(server.address, credentials=folder)
            shown += str(refusal.value)
        with Endpoint(server.address, 10, Credentials.load(ours)).channel() as tokenless:
            health = health_pb2_grpc.HealthStub(tokenless).Check(health_pb2.HealthCheckRequest())
            assert health.status == health.SERVING
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                ProtoReflectionDescriptorDatabase(tokenless).get_services()
        server.terminate()
        shown += "".join(server.communicate(timeout=30)) + repr(ServerCredentials.load(ours))
    assert "token_refused" in shown
    for secret in (ours / "token", others / "token", ours / "key.pem"):
        assert max(secret.read_text().splitlines(), key=len) not in shown


def test_commands_find_credentials_through_the_environment(make, cli, refused, monkeypatch):
    folder = make("lab")
    (folder / "client/token").write_bytes(
        b"\xef\xbb\xbf" + (folder / "token").read_bytes().strip() + b"\r\n"  # As Notepad saves it.
    )
    with running(load_simulator("tabletop"), credentials=ServerCredentials.load(folder)) as address:
        command = "eval", "tabletop-rl", "--address", address, "--episodes", 2, "--json"
        assert VARIABLE in refused(*command)
        monkeypatch.setenv(VARIABLE, str(folder / "client"))
        assert cli(*command)["episodes"] == 2
    with served("tabletop"):  # A command's private server has no credentials.
        assert Credentials.named(None) is None
    assert VARIABLE in os.environ


def test_credentials_are_private_and_never_replaced_unasked(make, refused, tmp_path):
    folder = make("lab")
    token = (folder / "token").read_text()
    assert {path.name for path in folder.glob("client/*")} == {"certificate.pem", "token"}
    for path in [folder, *folder.rglob("*")]:
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    assert "--overwrite" in refused("credentials", "--out", folder)
    assert "not a credentials folder" in refused("credentials", "--out", tmp_path, "--overwrite")
    assert "no port" in refused("credentials", "--out", tmp_path / "b", "--host", "lab:50051")
    assert (folder / "token").read_text() == token
    assert (make("lab", "--overwrite") / "token").read_text() != token


def test_bad_credentials_are_refused_before_serving_and_never_quoted(make, refused):
    folder, others = make("lab"), make("others")
    token = (folder / "token").read_text().strip()

    def refusal(credentials):
        return refused("serve", "--port", 0, f"--credentials={credentials}")

    assert "Cannot read `key.pem`" in refusal(folder / "client")
    assert token not in refusal(token)
    shutil.copy(others / "key.pem", folder)
    assert "is not the unencrypted key" in refusal(folder)
    (folder / "token").write_text("hunter2")
    assert "16 to 512" in refusal(folder) and "hunter2" not in refusal(folder)


def test_credentials_allow_hosts_beyond_loopback():
    assert listening_hosts("0.0.0.0", secured=True) == ["0.0.0.0"]
    with pytest.raises(ValueError, match="not an IP address"):
        listening_hosts("lab.invalid", secured=True)
