"""Parses the front of one GGUF file in bounded time and memory, whatever the file claims."""

import math
import stat
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from termchat.core.errors import TermchatError
from termchat.core.text import byte_size
from termchat.models.gguf.quantisations import TENSOR_TYPES

Scalar = bool | int | float | str
Field = Scalar | tuple[Scalar, ...]

_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
_DEFAULT_ALIGNMENT = 32
_WINDOW = 2**20

# Each limit is several times what any published model needs.
_SHORT_ARRAY = 512
_MAX_ENTRIES = 2**16
_MAX_DIMENSIONS = 4
_MAX_KEPT_STRING = 2**20
_MAX_KEPT_BYTES = 2**23
_MAX_KEPT_ITEMS = 2**17
_MAX_STRINGS = 2**22
_MAX_HEADER_BYTES = 2**28
_SIGNATURE_BYTES = 512
_VERSIONS = (2, 3)
_OLD_FORMATS = {b"lmgg": "GGML", b"fmgg": "GGMF", b"tjgg": "GGJT", b"algg": "GGLA"}
_PULL = "termchat pull ORG/REPO"


class Tensor(NamedTuple):
    """One entry in a GGUF file's list of tensors."""

    name: str
    shape: tuple[int, ...]
    """The innermost dimension comes first."""
    type: int
    offset: int

    @property
    def values(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        """The size in bytes, or 0 for a number format that is newer than this code."""
        known = TENSOR_TYPES.get(self.type)
        return self.values // known.block_values * known.block_bytes if known else 0


@dataclass(frozen=True)
class GgufFile:
    """The parsed header of one GGUF file."""

    metadata: dict[str, Field]
    """Leaves out long arrays, such as the vocabulary."""
    lengths: dict[str, int]
    """The length of every array."""
    tensors: list[Tensor]
    size: int


class _DamagedError(Exception):
    pass


class _CutShortError(Exception):
    def __init__(self, needed: int = 0) -> None:
        self.needed = needed


def parse(path: Path) -> GgufFile:
    """Read the metadata and tensor list, and check that the file holds all its tensors."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise _file_error(
                path, "is a folder. Choose a .gguf file, or import it: termchat pull."
            )
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise _file_error(path, "is not an ordinary file. Choose a .gguf model.")
        with path.open("rb") as file:
            if problem := _signature_problem(file.read(_SIGNATURE_BYTES)):
                raise _file_error(path, problem)
            return _Parser(file, status.st_size).parse()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise _file_error(path, "does not exist. List the models with termchat models.") from None
    except OSError as error:
        raise _file_error(
            path, f"cannot be read: {error.strerror}. Check its permissions."
        ) from None
    except _DamagedError as error:
        raise _file_error(path, f"has a damaged header ({error}). Download it again.") from None
    except _CutShortError as error:
        whole = f"of {byte_size(error.needed)}" if error.needed else "and inside its header"
        extent = f"{byte_size(status.st_size)} {whole}"
        advice = "Download it again; termchat pull finishes a model that it fetched."
        raise _file_error(path, f"is cut short ({extent}). {advice}") from None


def _file_error(path: Path, rest: str) -> TermchatError:
    return TermchatError("model", f"{path} {rest}")


class _Parser:
    """Reads a header field by field, checking each length before it trusts it."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size
        self._kept_bytes = 0
        self._kept_items = 0
        self._strings = 0

    def parse(self) -> GgufFile:
        self._file.seek(8)
        tensor_count, key_count = self._integers("QQ")
        if max(tensor_count, key_count) > _MAX_ENTRIES:
            raise _DamagedError("an impossible number of entries")
        metadata: dict[str, Field] = {}
        lengths: dict[str, int] = {}
        for _ in range(key_count):
            key = self._name()
            (kind,) = self._integers("I")
            if kind == _ARRAY:
                kind, lengths[key] = self._integers("IQ")
                value: Field | None = self._array(kind, lengths[key])
            else:
                value = self._string() if kind == _STRING else self._numbers(kind, 1)[0]
            if value is not None:
                metadata[key] = value
        tensors = [self._tensor() for _ in range(tensor_count)]
        self._check_extent(tensors, metadata.get("general.alignment", _DEFAULT_ALIGNMENT))
        return GgufFile(metadata, lengths, tensors, self._size)

    def _check_extent(self, tensors: list[Tensor], alignment: Field) -> None:
        if type(alignment) is not int or alignment < 1 or alignment.bit_count() != 1:
            raise _DamagedError("an impossible alignment")
        start = -(-self._file.tell() // alignment) * alignment
        needed = max((start + tensor.offset + tensor.size for tensor in tensors), default=0)
        if needed >= 2**50:
            raise _DamagedError("a tensor of impossible size")
        if needed > self._size:
            raise _CutShortError(needed)

    def _tensor(self) -> Tensor:
        name = self._name()
        (dimensions,) = self._integers("I")
        if dimensions > _MAX_DIMENSIONS:
            raise _DamagedError("a tensor of impossible shape")
        *shape, kind, offset = self._integers(f"{dimensions}QIQ")
        return Tensor(name, tuple(shape), kind, offset)

    def _array(self, kind: int, count: int) -> tuple[Scalar, ...] | None:
        if count <= _SHORT_ARRAY:
            self._kept_items += count
            if self._kept_items > _MAX_KEPT_ITEMS:
                raise _DamagedError("too many values")
            if kind == _STRING:
                return tuple(self._string() or "" for _ in range(count))
            return self._numbers(kind, count)
        if kind == _STRING:
            self._skip_strings(count)
        else:
            self._move_to(self._file.tell() + count * struct.calcsize(_format(kind, 1)))
        return None

    def _skip_strings(self, count: int) -> None:
        self._strings += count
        if self._strings > _MAX_STRINGS:
            raise _DamagedError("too many strings")
        # Nearly all of a header's time goes here, so the inner loop does the least it can.
        length_at = _LENGTH.unpack_from
        while count:
            start = self._file.tell()
            window = self._file.read(min(_WINDOW, count * 32))
            at, last = 0, len(window) - 8
            if last < 0:
                raise _CutShortError
            while count and at <= last:
                at += 8 + length_at(window, at)[0]
                count -= 1
            self._move_to(start + at)

    def _name(self) -> str:
        name = self._string()
        if name is None:
            raise _DamagedError("a name of impossible length")
        return name

    def _string(self) -> str | None:
        (length,) = self._integers("Q")
        if length > _MAX_KEPT_STRING:
            self._move_to(self._file.tell() + length)
            return None
        return self._read(length).decode(errors="replace")

    def _numbers(self, kind: int, count: int) -> tuple[Scalar, ...]:
        layout = _format(kind, count)
        return struct.unpack(layout, self._read(struct.calcsize(layout)))

    def _integers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", self._read(struct.calcsize(f"<{layout}")))

    def _read(self, count: int) -> bytes:
        self._kept_bytes += count
        if self._kept_bytes > _MAX_KEPT_BYTES:
            raise _DamagedError("too much metadata")
        data = self._file.read(count)
        if len(data) < count:
            raise _CutShortError
        return data

    def _move_to(self, position: int) -> None:
        if position > _MAX_HEADER_BYTES:
            raise _DamagedError("a value of impossible length")
        if position > self._size:
            raise _CutShortError
        self._file.seek(position)


def _format(kind: int, count: int) -> str:
    if kind not in _NUMBERS:
        raise _DamagedError(f"a value of unknown type {kind}")
    return f"<{count}{_NUMBERS[kind]}"


def _signature_problem(start: bytes) -> str | None:
    """Say from its first bytes why a file is no supported GGUF, in words that follow its name."""
    magic = start[:4]
    if magic == b"GGUF":
        return _version_problem(start[4:8])
    if not start:
        return "is empty. Download it again."
    if magic in _OLD_FORMATS:
        return (
            f"is in the old {_OLD_FORMATS[magic]} format, which llama.cpp no longer reads. "
            f"Get a GGUF of the same model: {_PULL}."
        )
    if start[8:9] == b"{" and start[4:8] == bytes(4):
        return "is a safetensors file, not a GGUF. Import its folder: termchat pull FOLDER."
    if start.startswith(b"version https://git-lfs"):
        return f"is a Git LFS pointer, not the model itself. Run git lfs pull, or {_PULL}."
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith((b"<!doctype", b"<html", b"<head", b"<body", b"<?xml", b"<!--")):
        return (
            "is an HTML page, not a model: the download saved an error or sign-in page. "
            f"Fetch it with {_PULL}."
        )
    return f"is not a GGUF file. Choose a .gguf model, or get one with {_PULL}."


def _version_problem(field: bytes) -> str | None:
    version = int.from_bytes(field, "little")
    if version in _VERSIONS or len(field) < 4:  # the parser reports a file that ends here
        return None
    if int.from_bytes(field, "big") in _VERSIONS:
        return "is a big-endian GGUF. Get the ordinary, little-endian file of this model."
    advice = "Get a newer copy of the model" if version < min(_VERSIONS) else "Update termchat"
    return f"is GGUF version {version}, but only versions 2 and 3 can be read. {advice}."
