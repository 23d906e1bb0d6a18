"""The one table of sampling parameters."""

from dataclasses import dataclass, replace

from termchat.core.parameters import Overrides, Table, parameter
from termchat.core.thinking_dialects import EFFORTS

MAX_SEED = 2**32 - 2  # llama.cpp reads the next number as "pick one for me"
_MAX_TOKENS = 2**24
_UNIT = (0, 1)
LogitBias = tuple[tuple[int, float], ...]


# fmt: off
@dataclass(frozen=True)
class Sampling:
    """How the next token is chosen. Each parameter is also a flag, a slider and a TOML key."""

    temperature: float = parameter(
        0.8, "Temperature", "Higher is more varied; 0 always takes the likeliest token.",
        group="Common", limits=(0, 100), slider=(0, 2), step=0.05, neutral=1.0, gguf="temp")
    top_k: int = parameter(
        40, "Top-k", "Keep only this many of the likeliest tokens.",
        group="Common", limits=(0, _MAX_TOKENS), slider=(0, 100), neutral=0, words={0: "off"},
        gguf="top_k")
    top_p: float = parameter(
        0.95, "Top-p", "Keep the likeliest tokens that add up to this probability.",
        group="Common", limits=_UNIT, step=0.01, neutral=1.0, gguf="top_p")
    min_p: float = parameter(
        0.05, "Min-p", "Drop tokens below this share of the likeliest one's probability.",
        group="Common", limits=_UNIT, step=0.01, neutral=0.0, gguf="min_p")
    max_tokens: int = parameter(
        -1, "Max tokens", "End the reply after this many tokens.",
        group="Common", limits=(-1, _MAX_TOKENS), slider=(-1, 4096), step=64, neutral=-1,
        words={-1: "none"}, http="n_predict")

    repeat_penalty: float = parameter(
        1.0, "Repeat", "Above 1, tokens that appeared recently become less likely.",
        group="Repetition", limits=(0.01, 10), slider=(1, 2), step=0.01, neutral=1.0,
        gguf="penalty_repeat")
    repeat_last_n: int = parameter(
        64, "Window", "How many recent tokens the three penalties look at.",
        group="Repetition", limits=(-1, _MAX_TOKENS), slider=(-1, 1024), step=16, neutral=0,
        words={-1: "all"}, gguf="penalty_last_n")
    presence_penalty: float = parameter(
        0.0, "Presence", "A flat penalty on every token in the window.",
        group="Repetition", limits=(-100, 100), slider=(-2, 2), step=0.05, neutral=0.0)
    frequency_penalty: float = parameter(
        0.0, "Frequency", "A penalty that grows each time a token appears in the window.",
        group="Repetition", limits=(-100, 100), slider=(-2, 2), step=0.05, neutral=0.0)
    dry_multiplier: float = parameter(
        0.0, "DRY", "Penalise a token that would extend a repeated phrase.",
        group="Repetition", limits=(0, 100), slider=(0, 3), step=0.05, neutral=0.0)
    dry_base: float = parameter(
        1.75, "DRY base", "How fast the DRY penalty grows with the phrase's length.",
        group="Repetition", limits=(1, 10), slider=(1, 4), step=0.05)
    dry_allowed_length: int = parameter(
        2, "DRY length", "Repeats up to this many tokens are free.",
        group="Repetition", limits=(0, 1000), slider=(0, 20))
    dry_penalty_last_n: int = parameter(
        -1, "DRY window", "How many recent tokens DRY looks at.",
        group="Repetition", limits=(-1, _MAX_TOKENS), slider=(-1, 4096), step=64, neutral=0,
        words={-1: "all"})

    typical_p: float = parameter(
        1.0, "Typical-p", "Keep the tokens nearest the expected surprise, up to this mass.",
        group="Advanced", limits=_UNIT, step=0.01, neutral=1.0)
    tail_free_z: float = parameter(
        1.0, "Tail-free", "Cut the tail where the probability curve flattens.",
        group="Advanced", limits=_UNIT, step=0.01, neutral=1.0, http="tfs_z")
    top_n_sigma: float = parameter(
        0.0, "Top-n-sigma", "Keep logits within this many standard deviations of the best.",
        group="Advanced", limits=(-1, 100), slider=(0, 5), step=0.1, neutral=0.0)
    xtc_probability: float = parameter(
        0.0, "XTC chance", "How often the most obvious choices are removed.",
        group="Advanced", limits=_UNIT, step=0.05, neutral=0.0, gguf="xtc_probability")
    xtc_threshold: float = parameter(
        0.1, "XTC above", "The probability above which XTC calls a choice obvious.",
        group="Advanced", limits=_UNIT, slider=(0, 0.5), step=0.01, gguf="xtc_threshold")
    dynamic_temperature_range: float = parameter(
        0.0, "Dyn. range", "Move the temperature this far, up when the model is unsure.",
        group="Advanced", limits=(0, 100), slider=(0, 2), step=0.05, neutral=0.0,
        http="dynatemp_range")
    dynamic_temperature_exponent: float = parameter(
        1.0, "Dyn. power", "Higher keeps the temperature low until the model is very unsure.",
        group="Advanced", limits=(0, 100), slider=(0, 4), step=0.1, http="dynatemp_exponent")

    mirostat: int = parameter(
        0, "Mirostat", "Version 1 or 2 steers surprise to a target, in place of the cut-offs.",
        group="Mirostat", limits=(0, 2), neutral=0, words={0: "off"}, gguf="mirostat")
    mirostat_tau: float = parameter(
        5.0, "Target", "The surprise that Mirostat aims for, in bits.",
        group="Mirostat", limits=(0, 100), slider=(0, 10), step=0.1, gguf="mirostat_tau")
    mirostat_eta: float = parameter(
        0.1, "Rate", "How fast Mirostat corrects itself.",
        group="Mirostat", limits=_UNIT, step=0.01, gguf="mirostat_eta")

    seed: int = parameter(
        -1, "Seed", "The same seed repeats a reply. Each reply records the one it used.",
        group="Output", limits=(-1, MAX_SEED), slider=(-1, 100), words={-1: "random"}, live=False)
    ignore_eos: bool = parameter(
        False, "Ignore EOS", "Never let the model end its reply.",
        group="Output", neutral=False)
    n_probs: int = parameter(
        0, "Top tokens", "Report this many of the likeliest tokens at each step.",
        group="Output", limits=(0, 100), slider=(0, 20), neutral=0, words={0: "off"})
    stop: tuple[str, ...] = parameter(
        (), "Stop at", "End the reply just before any of these strings.",
        group="Output", neutral=())
    grammar: str = parameter(
        "", "Grammar", "A GBNF grammar that the reply must follow.",
        group="Output", neutral="", live=False)
    schema: str = parameter(
        "", "JSON schema", "A JSON schema that the reply must follow.",
        group="Output", neutral="", live=False, http="json_schema")

    think_budget: int = parameter(
        -1, "Budget", "After this many tokens of thinking, the model goes on to its answer.",
        group="Reasoning", limits=(-1, _MAX_TOKENS), slider=(-1, 4096), step=64, neutral=-1,
        words={-1: "none"}, http="reasoning_budget_tokens")
    reasoning_effort: str = parameter(
        "auto", "Effort", "How hard to think, for a model that can be told, such as gpt-oss.",
        group="Reasoning", choices=("auto", *EFFORTS), neutral="auto", live=False)
# fmt: on

    logit_bias: LogitBias = ()
    """What is added to some tokens' logits. Ids suit one model only, so this is no setting."""

    @property
    def by_name(self) -> Overrides:
        return {name: getattr(self, name) for name in SAMPLING}

    @property
    def deterministic(self) -> bool:
        return self.temperature == 0 or self.seed >= 0

    def variant(self, index: int) -> "Sampling":
        """Return the sampling for one of several replies, which one seed would make alike."""
        return replace(self, seed=(self.seed + index) % (MAX_SEED + 1)) if self.seed >= 0 else self

    @property
    def constrained(self) -> bool:
        return bool(self.grammar or self.schema)

    def overridden(self) -> frozenset[str]:
        """Return the parameters that have no effect, given the others."""
        if self.temperature == 0:
            return _CUT_OFFS | _MIROSTAT | {"mirostat", "seed"}
        return _CUT_OFFS if self.mirostat else _MIROSTAT


SAMPLING = Table(Sampling)

_MIROSTAT = frozenset({"mirostat_tau", "mirostat_eta"})
_CUT_OFFS = frozenset({"top_k", "top_p", "min_p"}) | {
    row.name for row in SAMPLING.values() if row.group == "Advanced"
}

PRESETS: dict[str, Overrides] = {
    "Precise": {"temperature": 0.2, "top_k": 20, "top_p": 0.9, "min_p": 0.1},
    "Balanced": {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
    "Creative": {"temperature": 1.15, "top_k": 100, "top_p": 0.98, "min_p": 0.03},
}
