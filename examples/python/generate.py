"""Generates the `convoy.v1` package, with type stubs, from the .proto files.

Usage: python generate.py [FOLDER]    (default: beside this script)
"""

import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROTO = HERE.parent.parent / "proto"


def main() -> int:
    out = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE
    out.mkdir(parents=True, exist_ok=True)
    scripts = Path(sysconfig.get_path("scripts"))
    command = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={PROTO}"]
    command += [
        f"--plugin={scripts}/protoc-gen-{name}" for name in ("mypy", "mypy_grpc")
    ]
    command += [
        f"--{kind}_out={out}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")
    ]
    return subprocess.call([*command, *sorted(PROTO.glob("convoy/v1/*.proto"))])


if __name__ == "__main__":
    sys.exit(main())
