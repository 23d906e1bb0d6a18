"""Loads a chat model with everything that belongs to it, and frees it in the right order."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from termchat.core.jobs import Job
from termchat.core.loading import LoadOptions, LocalModel
from termchat.core.protocol import LoadProgressed, ModelInfo, NoticeRaised
from termchat.engine.grammars.matcher import GrammarTokenizer
from termchat.engine.kv.snapshots import SnapshotStore, SnapshotWriter
from termchat.engine.model_key import model_key
from termchat.engine.native.context import Context
from termchat.engine.native.projector import IMAGE_CODE, Projector
from termchat.engine.native.vocabulary import Vocabulary
from termchat.engine.native.weights import Weights
from termchat.engine.prompt.builder import PromptBuilder
from termchat.engine.prompt.template import (
    BuiltInTemplate,
    JinjaTemplate,
    Template,
    chosen_template,
    nearest_built_in,
)
from termchat.models.gguf.header import Header
from termchat.models.memory import fit
from termchat.models.memory.offload import Offload
from termchat.models.memory.projector_size import WHOLE_IMAGE_BATCH
from termchat.system.cache import digest, file_key
from termchat.system.cpus import default_threads


class ChatModel:
    """A model in memory: its weights, vocabulary, template, projector and context."""

    def __init__(
        self,
        spec: LocalModel,
        headers: tuple[Header, Header | None],
        options: LoadOptions,
        offload: Offload,
        writer: SnapshotWriter,
        job: Job,
    ) -> None:
        """Load the model. `options` are the spec's, with `ctx` and `parallel` decided."""
        self.spec, self.load_s = spec, 0.0
        header, projector_header = headers
        gpu = offload.layers > 0
        threads = options.threads or default_threads()
        step_tokens = options.batch or (fit.GPU_BATCH if gpu else fit.CPU_BATCH)
        flash = _flash_attention(options, gpu)
        share = header.size / (header.size + (projector_header.size if projector_header else 0))
        # The context's size changes no state, unless it switches the model to long-range RoPE.
        original_ctx = header.metadata.get(
            f"{header.architecture}.rope.scaling.original_context_length"
        )
        long_rope = isinstance(original_ctx, int) and options.ctx > original_ctx
        images = (file_key(spec.mmproj), options.image_detail, IMAGE_CODE) if spec.mmproj else ()
        self.key = digest(model_key(spec), images, options.kv_type, flash, gpu, long_rope)
        """Identifies all that the computed state depends on, beside the code that saves it."""
        self.cache = writer.cache

        with ExitStack() as owned:
            weights = Weights(
                spec.path, header, options, offload, _progress_reporter(job, 0, share)
            )
            owned.enter_context(closing(weights))
            self.vocabulary = Vocabulary(weights.handle)
            template = _template(spec, header, self.vocabulary, job)
            self.projector = None
            if spec.mmproj and projector_header:
                projector = Projector(
                    spec.mmproj,
                    projector_header,
                    weights,
                    detail=options.image_detail,
                    threads=threads,
                    cache=self.cache,
                    key=digest(file_key(spec.path), images),
                    progress=_progress_reporter(job, share, 1),
                )
                owned.enter_context(closing(projector))
                self.projector = projector if projector.has_vision else None
            whole = WHOLE_IMAGE_BATCH if self.projector and self.projector.non_causal else 0
            self.context = Context(
                weights, options, batch=max(step_tokens, whole), threads=threads, flash=flash
            )
            owned.enter_context(closing(self.context))
            self.prompts = PromptBuilder(
                self.vocabulary, template, self.projector, self.context.size
            )
            self.close = owned.pop_all().close

        context = self.context
        self.snapshots = SnapshotStore(context, writer, self.key)
        self.step_tokens = min(step_tokens, context.batch)
        """The most text tokens to decode in one step."""
        self.longest_draft = context.rollback if options.speculate else 0
        device = "GPU" if gpu else "CPU"
        self.info = ModelInfo(
            spec.name, context.size, bool(self.projector), device, parallel=context.sequences
        )
        self._tokenizers: dict[frozenset[int], GrammarTokenizer] = {}

    def grammar_tokenizer(self, hidden: frozenset[int]) -> GrammarTokenizer:
        """Return llguidance's tokenizer, built on first use because that can take seconds."""
        if hidden not in self._tokenizers:
            self._tokenizers[hidden] = GrammarTokenizer(self.vocabulary, hidden)
        return self._tokenizers[hidden]


def _flash_attention(options: LoadOptions, gpu: bool) -> str:
    if options.flash_attention != "auto" or gpu:
        return options.flash_attention
    # On a CPU it slows decoding in a long context, but a quantised cache cannot do without it.
    return "off" if options.kv_type == "f16" else "on"


def _template(spec: LocalModel, header: Header, vocabulary: Vocabulary, job: Job) -> Template:
    bos, eos = vocabulary.text(vocabulary.bos), vocabulary.text(vocabulary.eos)
    if spec.options.template:
        return chosen_template(spec.options.template, bos, eos)
    if header.template:
        return JinjaTemplate(header.template, bos, eos)
    name = nearest_built_in(header.name or spec.path.stem, header.architecture)
    notice = (
        f"This model has no chat template, so the built-in {name} format is used. "
        "Choose another with --template, or --template none for a base model."
    )
    job.post(NoticeRaised(job.id, notice))
    return BuiltInTemplate(name)


def _progress_reporter(job: Job, start: float, end: float) -> Callable[[float], bool]:
    reported = -1.0

    def report(fraction: float) -> bool:
        nonlocal reported
        if fraction - reported >= 0.02:
            reported = fraction
            job.post(LoadProgressed(job.id, start + (end - start) * fraction))
        return not job.cancelled

    return report
