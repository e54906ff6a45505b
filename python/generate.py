"""Generates `convoy.v1` from the .proto files as the package is built."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Generate(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        definitions = Path(self.root).parent / "proto"
        source = Path(self.root) / "src"
        # A source archive has the generated code, and no definitions.
        if (definitions / "convoy/v1").is_dir():
            compile_all(definitions, source)
        if self.target_name == "wheel":
            build_data["dependencies"].append(f"protobuf>={protobuf_version(source)}")


def compile_all(definitions: Path, source: Path) -> None:
    shutil.rmtree(source / "convoy/v1", ignore_errors=True)
    command = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={definitions}"]
    # The stubs for grpcio are for programs that call the API themselves.
    command += [f"--{kind}_out={source}" for kind in ("python", "pyi", "grpc_python")]
    subprocess.run([*command, *sorted(definitions.glob("convoy/v1/*.proto"))], check=True)
    (source / "convoy/v1/__init__.py").touch()


def protobuf_version(source: Path) -> str:
    code = (source / "convoy/v1/coflows_pb2.py").read_text()
    return str(re.findall(r"Protobuf Python Version: (\S+)", code)[0])
