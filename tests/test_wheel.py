"""The wheel, installed into a new environment outside the checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.support.terminal import Terminal

ROOT = Path(__file__).parents[1]


def test_the_wheel_starts_with_its_themes_and_styles_and_answers(text_model, tmp_path):
    # From the source distribution, so that a file missing from either shows.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    environment = tmp_path / "environment"
    venv.create(environment)
    python, wheel = environment / "bin" / "python", next(tmp_path.glob("*.whl"))
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel]
    subprocess.run(install, check=True, capture_output=True)
    # Borrows the dependencies, to spare a build of llama.cpp. The checkout's own .pth is not read.
    packages = next(environment.glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = [python, "-c", "import termchat; print(termchat.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, text=True).startswith(str(environment))

    command = (environment / "bin" / "termchat", "-m", text_model.path, "--top-k", "1")
    with Terminal(*command, "--max-tokens", "9", cwd=tmp_path) as term:
        term.wait_for("Ask anything")
        term.type("What is the capital of France?\r")
        term.wait_for("Paris")
        term.type("/theme\r")
        term.wait_for("high-contrast")
