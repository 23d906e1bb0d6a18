"""Turns images into embeddings with a model's vision projector."""

import ctypes
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.core.text import one_line
from termchat.engine import native
from termchat.engine.context import Context
from termchat.engine.native import llama, mtmd
from termchat.engine.sequence import CachedSequence
from termchat.engine.units import Tile, Unit
from termchat.engine.weights import Weights
from termchat.media.images import load_image
from termchat.models.gguf.checks import explain_companion_failure
from termchat.models.gguf.header import Header
from termchat.models.memory.projector_size import MAX_PIXELS, REMEMBERED_BYTES
from termchat.system.cache import Cache, digest

Embedding = npt.NDArray[np.float32]


class Projector:
    """Owns the mtmd context. Close it before the weights."""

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
        self._max_pixels = MAX_PIXELS[detail]
        self._width: int = llama.llama_model_n_embd_inp(weights.handle)
        self._cache, self._key = cache, key
        self._layouts: dict[str, list[Unit]] = {}
        self._files: dict[str, Attachment] = {}
        self._shapes: dict[Tile, Any] = {}  # chunks without pixels: all that decoding needs
        self._cut: tuple[str, Any] | None = None  # the last image's chunks, with pixels
        self._embeddings: dict[Tile, Embedding] = {}

        params = mtmd.mtmd_context_params_default()
        params.device, params.n_threads = weights.gpus[0], threads
        params.use_gpu = bool(params.device)
        params.print_timings = params.warmup = False
        params.progress_callback = self._progress = native.progress_callback(progress)
        if detail != "full" and (area := _upscaled_token_area(header)):
            params.image_max_tokens = self._max_pixels // area
        self._handle = mtmd.mtmd_init_from_file(os.fsencode(path), weights.handle, params)
        if not self._handle:
            way_out = "Name the right projector with --mmproj."
            raise explain_companion_failure(path, native.take_errors(), way_out)
        self.sees = bool(mtmd.mtmd_support_vision(self._handle))
        self.non_causal = bool(mtmd.mtmd_decode_use_non_causal(self._handle, None))

    def close(self) -> None:
        self._release_cut()
        for shape in self._shapes.values():
            mtmd.mtmd_input_chunk_free(shape)
        mtmd.mtmd_free(self._handle)

    def layout(self, file: Attachment) -> list[Unit]:
        """The image's tiles, between the model's own markers. Nothing is encoded yet."""
        image = _identify(file)
        self._files[image] = file
        if image not in self._layouts:
            units: list[Unit] = []
            for number, chunk in enumerate(self._chunks(image)):
                if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                    count = ctypes.c_size_t()
                    tokens = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))
                    units += tokens[: count.value]
                else:
                    size = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
                    tile = Tile(image, number, size, mtmd.mtmd_input_chunk_get_n_pos(chunk))
                    self._shapes[tile] = mtmd.mtmd_input_chunk_get_placeholder(chunk)
                    units.append(tile)
            self._layouts[image] = units
        return self._layouts[image]

    def forget_files(self) -> None:
        """Let go of the images of finished requests, which may be held as bytes."""
        self._files.clear()

    def decode(self, tile: Tile, context: Context, sequence: CachedSequence) -> None:
        embedding = self._embedding(tile, sequence.owner)
        status = mtmd.mtmd_helper_decode_image_chunk(
            self._handle,
            context.handle,
            self._shapes[tile],
            embedding.ctypes.data_as(ctypes.POINTER(ctypes.c_float)),
            sequence.position,
            sequence.number,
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
        status = mtmd.mtmd_encode_chunk(self._handle, self._chunks(tile.image)[tile.number])
        native.check_device()
        if status:
            raise self._failure(tile.image)
        output = mtmd.mtmd_get_output_embd(self._handle)
        return np.ctypeslib.as_array(output, (tile.cells * self._width,)).copy()

    def _chunks(self, image: str) -> list[Any]:
        if self._cut is None or self._cut[0] != image:
            self._release_cut()
            self._cut = (image, self._cut_up(image))
        chunks = self._cut[1]
        count = mtmd.mtmd_input_chunks_size(chunks)
        return [mtmd.mtmd_input_chunks_get(chunks, index) for index in range(count)]

    def _cut_up(self, image: str) -> Any:
        picture = load_image(self._files[image], self._max_pixels)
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
        return chunks

    def _release_cut(self) -> None:
        if self._cut:
            mtmd.mtmd_input_chunks_free(self._cut[1])
            self._cut = None

    def _failure(self, image: str) -> TermchatError:
        return TermchatError(
            "attachment",
            f"The model could not read {self._files[image].name} "
            f"({one_line(native.take_errors())}). Try --image-detail fast.",
        )


def _identify(file: Attachment) -> str:
    if isinstance(file.source, bytes):
        return hashlib.sha256(file.source).hexdigest()
    try:
        with file.source.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise TermchatError("attachment", f"Cannot read {file.name}: {error.strerror}.") from error


def _upscaled_token_area(header: Header) -> int:
    """Pixels per token, for a projector that enlarges every image unless given a token limit.

    Other projectors follow the image's size, which `load_image` has already bounded.
    """
    if header.metadata.get("clip.projector_type") != "idefics3":
        return 0
    patch = header.metadata.get("clip.vision.patch_size")
    merge = header.metadata.get("clip.vision.projector.scale_factor")
    return (patch * merge) ** 2 if isinstance(patch, int) and isinstance(merge, int) else 0
