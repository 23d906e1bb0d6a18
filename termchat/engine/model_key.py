"""Identifies a model for cache keys, without loading it."""

from termchat.core.loading import LocalModel, ModelSpec
from termchat.models.gguf.adapters import adapters_in
from termchat.models.gguf.filenames import shards
from termchat.system.cache import digest, file_key


def model_key(spec: ModelSpec) -> str:
    """Make a key that changes with any shard of the weights, the adapters or the template."""
    if not isinstance(spec, LocalModel):
        return digest(spec.remote.url, spec.model)
    adapters = [(file_key(path), scale) for path, scale in adapters_in(spec.options)]
    return digest(list(map(file_key, shards(spec.path))), adapters, spec.options.template)
