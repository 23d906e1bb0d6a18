"""Takes a checkpoint folder from its descriptions to finished GGUF files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from termchat.core.text import one_line
from termchat.models.convert import bert, granite, idefics3, llama, sources
from termchat.models.convert.plan import ImportPlan, Json, quantised, read_json
from termchat.models.convert.sources import CONFIG, UnsupportedError
from termchat.models.convert.tensors import Quantiser, StoredTensor, read_index
from termchat.models.convert.writer import write_gguf
from termchat.models.progress import ProgressReporter

_VISION = ("Idefics3ForConditionalGeneration", "SmolVLMForConditionalGeneration")
_CHECKS = {
    **dict.fromkeys(bert.ARCHITECTURES, bert.check_config),
    granite.ARCHITECTURE: granite.check_config,
}
_REDUNDANT = ("rotary_emb.inv_freq", "lm_head.weight", "pooler.dense.weight", "pooler.dense.bias")


class SafetensorsModel:
    """A folder in the Transformers layout. Only `convert` needs the weights to be there."""

    def __init__(self, folder: Path, source: str) -> None:
        """Refuse the checkpoint unless its `config.json` describes a model that can be imported."""
        self._folder = folder
        self._source = source
        with self._explaining_errors():
            self._config = read_json(folder, CONFIG)
            self._architecture = _architecture(self._config)
            self._vision = self._architecture in _VISION
            check = _CHECKS.get(self._architecture, llama.check_config)
            check(self._config["text_config"] if self._vision else self._config)

    def plan(self, name: str, quantisation: str) -> dict[str, ImportPlan]:
        """Plan each file to be written, under its file name."""
        with self._explaining_errors():
            plans = {f"model-{quantisation}.gguf": quantised(self._text_model(), quantisation)}
            if self._vision:
                plans["mmproj-Q8_0.gguf"] = idefics3.plan_projector(self._folder, self._config)
        for plan in plans.values():
            plan.metadata["general.name"] = name
        return plans

    def convert(
        self,
        plans: Mapping[str, ImportPlan],
        output: Path,
        quantise: Quantiser,
        reporter: ProgressReporter,
    ) -> None:
        done = 0

        def advance(size: int) -> None:
            nonlocal done
            done += size
            reporter.update("importing", done)

        with self._explaining_errors():
            names = sources.weight_names(path.name for path in self._folder.iterdir())
            stored = read_index(self._folder / name for name in names)
            _check_tensors(plans, stored)
            reporter.expect(sum(plan.size for plan in plans.values()))
            for name, plan in plans.items():
                write_gguf(output / name, plan, stored, quantise, advance)

    def _text_model(self) -> ImportPlan:
        config = self._config
        if self._architecture in bert.ARCHITECTURES:
            return bert.plan_encoder(self._folder, config)
        if self._architecture == granite.ARCHITECTURE:
            return granite.plan_text_model(self._folder, config)
        text = config["text_config"] if self._vision else config
        prefix = "model.text_model." if self._vision else "model."
        # A configuration may leave out the default of its class, and SmolLM3's is to tie.
        tied = bool(config.get("tie_word_embeddings", config.get("model_type") == "smollm3"))
        return llama.plan_text_model(self._folder, text, prefix, tied)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            raise sources.refusal(self._source, error) from None
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            # The descriptions are free-form JSON, so any field may be absent or of any type.
            reason = f"its description files are malformed ({one_line(repr(error), 80)})"
            raise sources.refusal(self._source, reason) from error


def _architecture(config: Json) -> str:
    if not config:
        raise UnsupportedError(f"it has no {CONFIG}")
    architecture = (config.get("architectures") or [config.get("model_type", "unnamed")])[0]
    if architecture not in (*llama.ARCHITECTURES, *_VISION, *_CHECKS):
        raise UnsupportedError(
            f"its architecture is {one_line(str(architecture), 60)}, "
            "and only Llama, SmolLM3, dense Granite 4, SmolVLM, Idefics3, BERT and XLM-RoBERTa "
            "checkpoints are converted"
        )
    if config.get("quantization_config"):
        raise UnsupportedError("its weights are already quantised in another format")
    vision = architecture in _VISION
    if vision and (inner := config["text_config"].get("model_type", "llama")) != "llama":
        raise UnsupportedError(f"its text model is {one_line(str(inner), 60)}, not Llama")
    return str(architecture)


def _check_tensors(plans: Mapping[str, ImportPlan], stored: Mapping[str, StoredTensor]) -> None:
    shapes = {each.source: each.source_shape for plan in plans.values() for each in plan.tensors}
    for name, shape in shapes.items():
        if name not in stored:
            raise UnsupportedError(f"its weights lack {name}")
        if stored[name].shape != shape:
            raise UnsupportedError(f"the shape of {name} disagrees with {CONFIG}")
    for name in stored.keys() - shapes.keys():
        if not name.endswith(_REDUNDANT):
            raise UnsupportedError(f"its weights include the unknown part {one_line(name, 80)}")
