"""Brings a model's context up to a prompt."""

from dataclasses import replace

from termchat.core.errors import ContextOverflowError
from termchat.core.jobs import Job
from termchat.core.prompt import Prompt
from termchat.core.protocol import (
    Prepare,
    PromptAccepted,
    PromptProgressed,
    Score,
    TokenProbability,
)
from termchat.core.sampling import Sampling
from termchat.engine import snapshots
from termchat.engine.loaded import LoadedModel
from termchat.engine.output_parser import Detokenizer
from termchat.engine.units import Tile, Unit, cells, common_prefix

_SCORED_AT_ONCE = 32  # each needs a row of logits as long as the vocabulary


def read(model: LoadedModel, job: Job, prompt: Prompt, units: list[Unit]) -> int:
    """Compute what is missing of `units`. Returns how many tokens were there already."""

    def step(unit: Unit, fraction: float) -> None:
        job.check()
        job.post(PromptProgressed(job.id, "image" if isinstance(unit, Tile) else "text", fraction))

    return model.memory.prefill(units, prompt.owner, step)


def turn_to(model: LoadedModel, prompt: Prompt, units: list[Unit], within_s: float) -> list[Unit]:
    """Restore the prompt's conversation, and return `units` as split in what is now held."""
    model.snapshots.enter(prompt.owner, units, within_s)
    return model.memory.aligned(units)


def prepare(model: LoadedModel, job: Job, command: Prepare) -> None:
    """Measure the draft, then compute all of the prompt that more typing will leave as it is."""
    prompt, draft = command.prompt, command.prompt.messages[-1]
    costs = tuple(model.prompts.cost(file, job.check) for file in draft.attachments)
    try:
        built = model.prompts.build(prompt, command.sampling, job.check)
    except ContextOverflowError as error:
        job.post(PromptAccepted(job.id, error.needed, len(prompt.messages) - 1, costs))
        return
    job.post(PromptAccepted(job.id, cells(built.units), built.dropped, costs))
    longer = replace(prompt, messages=(*prompt.messages[:-1], draft.revised(text=draft.text + "x")))
    probe = model.prompts.build_from(longer, built.dropped, command.sampling.constrained)
    job.check()
    settled = built.units[: common_prefix(built.units, probe.units)]
    units = turn_to(model, prompt, settled, snapshots.BEFORE_PREPARING_S)
    if common_prefix(units, model.memory.units) < len(units):
        read(model, job, prompt, units)
        job.post(PromptProgressed(job.id, "text", 1.0))


def score(model: LoadedModel, job: Job, command: Score) -> tuple[TokenProbability, ...]:
    prompt = command.prompt
    built = model.prompts.build(prompt, Sampling(max_tokens=1), job.check)
    units = turn_to(model, prompt, built.units, snapshots.BEFORE_A_REQUEST_S)
    tokens: list[int] = []
    unspelt = len(prompt.messages[-1].text.encode())
    while unspelt > 0 and len(units) > 1 and isinstance(last := units[-1], int):
        tokens.insert(0, last)
        unspelt -= len(model.vocabulary.piece(last))
        units.pop()
    read(model, job, prompt, units)

    reader = Detokenizer(model.vocabulary)

    def scored(token: int, row: int) -> TokenProbability:
        return reader.probability(token, reader.text(token), model.context.logits(row), command.top)

    result = [scored(token, -1) for token in tokens[:1]]
    stride = min(model.memory.stride, _SCORED_AT_ONCE)
    for start in range(0, len(tokens) - 1, stride):
        job.check()
        job.post(PromptProgressed(job.id, "text", start / len(tokens)))
        following = tokens[start + 1 : start + 1 + stride]
        model.memory.append(tokens[start : start + len(following)], outputs=len(following))
        result += [scored(token, row) for row, token in enumerate(following)]
    return tuple(result)
