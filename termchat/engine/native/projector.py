"""Turns images into embeddings with a model's vision projector."""

import ctypes
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.core.text import one_line
from termchat.engine.native import library
from termchat.engine.native.context import Context
from termchat.engine.native.library import llama, mtmd
from termchat.engine.native.tiling import Tiling
from termchat.engine.native.weights import Weights
from termchat.engine.units import Tile, Unit
from termchat.media.images import load_image
from termchat.models.gguf.checks import explain_companion_failure
from termchat.models.gguf.header import Header
from termchat.models.memory.projector_size import MAX_PIXELS, REMEMBERED_BYTES
from termchat.system.cache import Cache, code_key, digest

Embedding = npt.NDArray[np.float32]
IMAGE_CODE = code_key(__name__)
"""The key of the code that turns an image into embeddings."""


class _Split(NamedTuple):
    """An image as mtmd has cut it up, with its pixels."""

    image: str
    size: tuple[int, int]
    chunks: Any

    def chunk(self, number: int) -> Any:
        return mtmd.mtmd_input_chunks_get(self.chunks, number)


class Projector:
    """Owns an mtmd context, which must be closed before the weights."""

    def __init__(
        self,
        path: Path,
        header: Header,
        weights: Weights,
        *,
        detail: str,
        threads: int,
        cache: Cache,
        key: str,
        progress: Callable[[float], bool],
    ) -> None:
        self._tiling = Tiling.of(header, detail)
        self._max_pixels = MAX_PIXELS["full" if self._tiling else detail]
        self._width: int = llama.llama_model_n_embd_inp(weights.handle)
        self._cache, self._key = cache, key
        self._layouts: dict[str, list[Unit]] = {}
        self._files: dict[str, Attachment] = {}
        self._shapes: dict[Tile, Any] = {}  # chunks without pixels: all that decoding needs
        self._last_image: _Split | None = None
        self._embeddings: dict[Tile, Embedding] = {}

        params = mtmd.mtmd_context_params_default()
        params.device, params.n_threads = weights.gpus[0], threads
        params.use_gpu = bool(params.device)
        params.print_timings = params.warmup = False
        params.progress_callback = self._progress = library.progress_callback(progress)
        if self._tiling:
            params.image_max_tokens = self._tiling.token_limit
        self._handle = mtmd.mtmd_init_from_file(os.fsencode(path), weights.handle, params)
        if not self._handle:
            way_out = "Name the right projector with --mmproj."
            raise explain_companion_failure(path, library.pop_errors(), way_out)
        self.has_vision = bool(mtmd.mtmd_support_vision(self._handle))
        self.non_causal = bool(mtmd.mtmd_decode_use_non_causal(self._handle, None))

    def close(self) -> None:
        self._free_last_image()
        for shape in self._shapes.values():
            mtmd.mtmd_input_chunk_free(shape)
        mtmd.mtmd_free(self._handle)

    def layout(self, file: Attachment) -> list[Unit]:
        """Return an image's tiles between the model's own markers, without encoding them."""
        image = _content_hash(file)
        self._files[image] = file
        if image not in self._layouts:
            units: list[Unit] = []
            split = self._split(image)
            for number in range(mtmd.mtmd_input_chunks_size(split.chunks)):
                chunk = split.chunk(number)
                if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                    count = ctypes.c_size_t()
                    tokens = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))
                    units += tokens[: count.value]
                else:
                    size = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
                    tile = Tile(image, number, size, mtmd.mtmd_input_chunk_get_n_pos(chunk))
                    self._shapes[tile] = mtmd.mtmd_input_chunk_get_placeholder(chunk)
                    units.append(tile)
            self._layouts[image] = self._tiling.shown(units, split.size) if self._tiling else units
        return self._layouts[image]

    def forget_files(self) -> None:
        """Let go of the images of finished requests, which may be held as bytes."""
        self._files.clear()

    def decode(
        self, tile: Tile, context: Context, sequence: int, position: int, owner: str
    ) -> None:
        embedding = self._embedding(tile, owner)
        status = mtmd.mtmd_helper_decode_image_chunk(
            self._handle,
            context.handle,
            self._shapes[tile],
            embedding.ctypes.data_as(ctypes.POINTER(ctypes.c_float)),
            position,
            sequence,
            context.batch,  # a larger batch aborts the process
            ctypes.byref(llama.llama_pos()),
            mtmd.mtmd_helper_post_decode_callback(),
            None,
        )
        context.wait()
        if status:
            raise self._failure(tile.image)

    def _embedding(self, tile: Tile, owner: str) -> Embedding:
        embedding = self._embeddings.pop(tile, None)
        if embedding is None:
            key = digest("embedding", self._key, tile)
            stored = self._cache.read(key)
            if stored is not None and len(stored) == tile.cells * self._width * 4:
                embedding = np.frombuffer(stored, np.float32).copy()
            else:
                embedding = self._encode(tile)
                self._cache.write(key, owner, [embedding.data])
        self._embeddings[tile] = embedding
        while sum(kept.nbytes for kept in self._embeddings.values()) > REMEMBERED_BYTES:
            del self._embeddings[next(iter(self._embeddings))]
        return embedding

    def _encode(self, tile: Tile) -> Embedding:
        status = mtmd.mtmd_encode_chunk(self._handle, self._split(tile.image).chunk(tile.number))
        library.check_device()
        if status:
            raise self._failure(tile.image)
        output = mtmd.mtmd_get_output_embd(self._handle)
        return np.ctypeslib.as_array(output, (tile.cells * self._width,)).copy()

    def _split(self, image: str) -> _Split:
        if self._last_image and self._last_image.image == image:
            return self._last_image
        self._free_last_image()
        picture = load_image(self._files[image], self._max_pixels)
        if self._tiling:
            picture = self._tiling.stretched(picture)
        pixels = np.asarray(picture)
        data = pixels.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        bitmap = mtmd.mtmd_bitmap_init(picture.width, picture.height, data)
        part = ctypes.pointer(mtmd.mtmd_input_part(None, bitmap))
        chunks = mtmd.mtmd_input_chunks_init()
        status = mtmd.mtmd_tokenize_from_parts(self._handle, chunks, ctypes.pointer(part), 1, False)
        mtmd.mtmd_bitmap_free(bitmap)
        if status:
            mtmd.mtmd_input_chunks_free(chunks)
            raise self._failure(image)
        self._last_image = _Split(image, picture.size, chunks)
        return self._last_image

    def _free_last_image(self) -> None:
        if self._last_image:
            mtmd.mtmd_input_chunks_free(self._last_image.chunks)
            self._last_image = None

    def _failure(self, image: str) -> TermchatError:
        return TermchatError(
            "attachment",
            f"The model could not read {self._files[image].name} "
            f"({one_line(library.pop_errors())}). Try --image-detail fast.",
        )


def _content_hash(file: Attachment) -> str:
    if isinstance(file.source, bytes):
        return hashlib.sha256(file.source).hexdigest()
    try:
        with file.source.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise TermchatError("attachment", f"Cannot read {file.name}: {error.strerror}.") from error
