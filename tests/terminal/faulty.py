"""termchat with a disk that fails now and then, and a tiny model that calls a tool when asked to.

python -m tests.terminal.faulty SEED CHANCE ARGUMENTS...
"""

import errno
import json
import os
import random
import secrets
import sys
import tempfile
from pathlib import Path

from termchat.cli.main import main
from termchat.store.sessions import rescue

FAULT_LOG, CALL_LOG = "faults.log", "calls.log"


def fail_writes(chance: random.Random, share: float) -> None:
    """Any step of any write may fail, but for a rescue file's: some place has to be writable."""
    paths: dict[int, str] = {}

    def sometimes(code: int, path: object) -> None:
        if rescue.FOLDER not in str(path) and chance.random() < share:
            with Path(FAULT_LOG).open("a") as log:
                log.write(f"{errno.errorcode[code]}\n")
            raise OSError(code, os.strerror(code))

    def create(suffix, prefix, folder, real=tempfile.mkstemp):
        sometimes(errno.ENOSPC, folder)
        descriptor, paths[descriptor] = real(suffix, prefix, folder)
        return descriptor, paths[descriptor]

    def sync(descriptor, real=os.fsync):
        sometimes(errno.EIO, paths.get(descriptor))
        real(descriptor)

    def rename(source, target, real=os.replace):
        sometimes(errno.EACCES, target)
        real(source, target)

    tempfile.mkstemp, os.fsync, os.replace = create, sync, rename


def call_a_tool_after_each_question() -> None:
    """Each call is a new one, and writes its own name to a log."""
    from termchat.engine.scheduling.generation import Generation

    create, forced = Generation.__init__, Generation._forced

    def created(self, model, job, command):
        create(self, model, job, command)
        self.script = []
        if command.prompt.messages[-1].role == "user":
            arguments = {"command": f"echo call-{secrets.token_hex(6)} >> {CALL_LOG}"}
            call = json.dumps([{"name": "shell_run", "arguments": arguments}])
            text = f"<tool_call>{call}</tool_call>"
            self.script = [*model.vocabulary.tokenize(text), model.vocabulary.eos]

    Generation.__init__ = created
    Generation._forced = lambda self: self.script.pop(0) if self.script else forced(self)


if __name__ == "__main__":
    seed, share = sys.argv.pop(1), sys.argv.pop(1)
    fail_writes(random.Random(seed), float(share))
    if "--tools" in sys.argv:
        call_a_tool_after_each_question()
    main()
