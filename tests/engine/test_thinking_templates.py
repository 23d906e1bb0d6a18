"""Every template that comes with llama.cpp and thinks, in the real engine."""

import re

import pytest

from termchat.core import protocol as p
from termchat.core.thinking_dialects import thinks
from tests.support.driver import chat

TAGGED, OPENED = "<think>\nhum\n</think>\n\n42", "hum\n</think>\n\n42"
GEMMA = "<|channel>thought\nhum\n<channel|>42"
APRIEL = "hum\n[BEGIN FINAL RESPONSE]\n42"
# What each model writes after its prompt, as its template or llama.cpp's parser for it shows.
REPLIES = {
    "Apertus-8B-Instruct": "<|inner_prefix|>hum<|inner_suffix|>42",
    "Apriel-1.6-15b-Thinker-fixed": APRIEL,
    "unsloth-Apriel-1.5": f"Here are my reasoning steps:\n{APRIEL}[END FINAL RESPONSE]",
    "ByteDance-Seed-OSS": "<seed:think>hum</seed:think>42",
    "Cohere2MoE": "hum<|END_THINKING|><|START_TEXT|>42<|END_TEXT|>",
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use": (
        "<|START_THINKING|>hum<|END_THINKING|><|START_RESPONSE|>42<|END_RESPONSE|>"
    ),
    "Kimi-K3": (
        "hum<|close|>think<|sep|><|open|>response<|sep|>42"
        "<|close|>response<|sep|><|close|>message<|sep|>"
    ),
    "MiniMax-M3": "hum</mm:think>42",
    "google-gemma-4-31B-it": GEMMA,
    "google-gemma-4-31B-it-interleaved": GEMMA,
    "ibm-granite-granite-3.3-2B-Instruct": "<think>hum</think><response>42</response>",
    "mistralai-Ministral-3-14B-Reasoning-2512": "[THINK]hum[/THINK]42",
    "muse-glimmer": " to=self<|message|>hum<|eom|><|start|>assistant to=user<|message|>42",
    "openai-gpt-oss-120b": (
        "<|channel|>analysis<|message|>hum<|end|><|start|>assistant<|channel|>final<|message|>42"
    ),
    "tencent-Hy3": "hum</think:opensource>42",
    "upstage-Solar-Open-100B": "<|think|>hum<|end|><|begin|>assistant<|content|>42",
    **dict.fromkeys(
        """GLM-4.6 HuggingFaceTB-SmolLM3-3B Kimi-K2-Thinking LFM2.5-8B-A1B LFM2.5-Instruct
        Qwen-Qwen3-0.6B""".split(),  # noqa: SIM905
        TAGGED,
    ),
    **dict.fromkeys(
        """Bielik-11B-v3.0-Instruct GLM-4.7-Flash MiniMax-M2 NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
        NVIDIA-Nemotron-Nano-v2 Qwen-QwQ-32B Qwen3.5-4B Reka-Edge Spark2.5 StepFun3.5-Flash
        deepseek-ai-DeepSeek-R1-Distill-Llama-8B deepseek-ai-DeepSeek-R1-Distill-Qwen-32B
        deepseek-ai-DeepSeek-V3.1 deepseek-ai-DeepSeek-V3.2 deepseek-ai-DeepSeek-V4
        deepseek-ai-DeepSeek-V4-Flash-0731 inclusionai-ling-3.0-flash llama-cpp-deepseek-r1
        llama-cpp-rwkv-world openbmb-MiniCPM5-1B poolside-Laguna-S-2.1 poolside-Laguna-XS-2.1
        poolside-Laguna-XS.2""".split(),  # noqa: SIM905
        OPENED,
    ),
}
# With these beside it, llama.cpp does not take `<|end|>` for the end of a reply.
COMPANIONS = ("<|return|>", "<|call|>")
OPTIONS = {"ctx": 8192, "speculate": False}
CONTROL_TOKEN = re.compile(r"<\|\w+\|?>|<\w+\|>|</?\w+:\w+>|\[/?THINK\]")


@pytest.fixture
def model_of(tiny, llama_source):
    """Its markers are control tokens, which are otherwise no part of a reply's text."""

    def load(name):
        control = {*CONTROL_TOKEN.findall(REPLIES[name]), *COMPANIONS} - {"<|start|>"}
        template = (llama_source / f"{name}.jinja").read_text("utf-8")
        details = {"says": None, "control": sorted(control), "options": OPTIONS}
        return tiny(template=template, **details)

    return load


def test_no_template_that_thinks_is_left_out(llama_source):
    sources = {path.stem: path.read_text("utf-8") for path in llama_source.glob("*.jinja")}
    assert {name for name, source in sources.items() if thinks(source)} == set(REPLIES)
    signs = re.compile(r"(?i)think(ing)?\W?>|_thinking|reasoning_(content|effort)")
    assert {name for name, source in sources.items() if signs.search(source)} <= set(REPLIES)


@pytest.mark.parametrize("name", REPLIES)
def test_thinking_is_split_off_limited_and_switched_off(name, model_of, wants, batches):
    driver, written = model_of(name), REPLIES[name]
    wants(written)
    reply = driver.generate(chat("go", think=True), max_tokens=200)
    assert (reply.thinking, reply.text, reply.end.reason) == ("hum", "42", "stop")

    batches.clear()
    opening, _, rest = written.partition("hum")
    wants(opening + "h" * 200)
    reply = driver.generate(chat("go", think=True), max_tokens=150, think_budget=9)
    assert 0 < len(reply.thinking) <= 9 and set(reply.thinking) == set(reply.text) == {"h"}
    read = tuple(token for runs in batches for run in runs for token in run.tokens)
    spelt = driver.run(lambda id_: p.Tokenize(id_, driver.model, read), until=p.Tokenized).end.text
    assert f"h{rest.partition('42')[0].rstrip()}h" in spelt

    assert not driver.generate(chat("go", think=False), max_tokens=150).thinking


@pytest.mark.parametrize(
    ("name", "think", "effort", "sign"),
    [
        ("openai-gpt-oss-120b", None, "auto", "Reasoning: medium"),
        ("openai-gpt-oss-120b", None, "high", "Reasoning: high"),
        ("openai-gpt-oss-120b", True, "max", "Reasoning: high"),
        ("openai-gpt-oss-120b", False, "high", "Reasoning: low"),
        ("tencent-Hy3", None, "auto", "reasoning_effort:no_think"),
        ("tencent-Hy3", None, "medium", "reasoning_effort:high"),
        ("Kimi-K3", None, "low", "thinking_effort=low"),
        ("muse-glimmer", None, "low", "Reasoning strength: low"),
        ("deepseek-ai-DeepSeek-V4", None, "max", "Reasoning Effort: Absolute maximum"),
        ("ByteDance-Seed-OSS", False, "auto", "thinking budget is 0"),
        ("google-gemma-4-31B-it", None, "auto", "<|think|>"),
        ("Apertus-8B-Instruct", None, "auto", "Deliberation: enabled"),
    ],
)
def test_a_template_is_told_in_its_own_words(model_of, name, think, effort, sign):
    assert sign in model_of(name).render(chat("go", think=think), reasoning_effort=effort)


def test_a_reply_is_scored_under_its_effort(model_of, batches):
    driver = model_of("openai-gpt-oss-120b")
    driver.run(lambda id_: p.Score(id_, driver.model, chat("go", "42"), 1, "high"))
    read = tuple(token for runs in batches for run in runs for token in run.tokens)
    spelt = driver.run(lambda id_: p.Tokenize(id_, driver.model, read), until=p.Tokenized).end.text
    assert "Reasoning: high" in spelt
