import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def run(program, *arguments):
    path = f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"
    found = shutil.which(program, path=path)
    assert found, f"no {program} on PATH: run `make deploy-tools`"
    return subprocess.run([found, *arguments], capture_output=True, text=True)


def output(program, *arguments):
    done = run(program, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
