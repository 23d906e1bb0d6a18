"""Reads a prompt while its last message is still being typed."""

from dataclasses import replace

from termchat.core.errors import ContextOverflowError
from termchat.core.jobs import Job
from termchat.core.protocol import Event, Prepare, PromptAccepted, PromptProgressed
from termchat.core.text import common_prefix
from termchat.engine.loaded import LoadedModel
from termchat.engine.task import Task
from termchat.engine.units import cells


class Preparation(Task):
    """Measures the draft, then computes all of the prompt that more typing will leave as it is."""

    optional = True

    def __init__(self, model: LoadedModel, job: Job, command: Prepare) -> None:
        prompt, draft = command.prompt, command.prompt.messages[-1]
        super().__init__(job, prompt.owner, [])
        costs = tuple(model.prompts.cost(file, job.check) for file in draft.attachments)
        try:
            built = model.prompts.build(prompt, command.sampling, job.check)
        except ContextOverflowError as error:
            job.post(PromptAccepted(job.id, error.needed, len(prompt.messages) - 1, costs))
        else:
            job.post(PromptAccepted(job.id, cells(built.units), built.dropped, costs))
            longer = (*prompt.messages[:-1], draft.revised(text=draft.text + "x"))
            probe = model.prompts.build_from(
                replace(prompt, messages=longer), built.dropped, command.sampling
            )
            self.units = built.units[: common_prefix(built.units, probe.units)]
        self.ended = not self.units

    def result(self) -> Event | None:
        return PromptProgressed(self.job.id, "text", 1.0)
