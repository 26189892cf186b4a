"""The generated messages, against the contract and the oldest libraries that the client allows."""

import re
import tomllib
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2
from grpc_tools import protoc

from worldsim_client.v1 import simulator_pb2 as pb

ROOT = Path(__file__).parents[1]


def test_the_stubs_match_the_proto(tmp_path):
    out, source = tmp_path / "descriptors", ROOT / "protos/worldsim/v1"
    options = [f"-Iworldsim_client/v1={source}", f"--descriptor_set_out={out}"]
    assert protoc.main(["protoc", *options, pb.DESCRIPTOR.name]) == 0
    (compiled,) = descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
    for message in compiled.message_type:
        for each in (message, *message.nested_type):
            for field in each.field:
                field.ClearField("json_name")  # Generated code leaves the default ones out.
    assert compiled == descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)


@pytest.mark.parametrize("project", ["pyproject.toml", "clients/pyproject.toml"])
def test_the_stubs_were_generated_by_the_oldest_protobuf_declared(project):
    generator = re.search(r"Protobuf Python Version: (\S+)", Path(pb.__file__).read_text())
    declared = tomllib.loads((ROOT / project).read_text(encoding="utf-8"))["project"]
    assert f"protobuf>={generator[1]}" in declared["dependencies"]
