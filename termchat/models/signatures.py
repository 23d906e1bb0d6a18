"""Tells from its first bytes what a file is, when it is no GGUF that llama.cpp reads."""

SIGNATURE_BYTES = 512
_VERSIONS = (2, 3)
_OLD_FORMATS = {b"lmgg": "GGML", b"fmgg": "GGMF", b"tjgg": "GGJT", b"algg": "GGLA"}
_PULL = "termchat pull ORG/REPO"


def objection(start: bytes) -> str | None:
    """The rest of a sentence that opens with the file's name; None for a supported GGUF."""
    magic = start[:4]
    if magic == b"GGUF":
        return _version_objection(start[4:8])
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


def _version_objection(field: bytes) -> str | None:
    version = int.from_bytes(field, "little")
    if version in _VERSIONS or len(field) < 4:  # the parser reports a file that ends here
        return None
    if int.from_bytes(field, "big") in _VERSIONS:
        return "is a big-endian GGUF. Get the ordinary, little-endian file of this model."
    way_out = "Get a newer copy of the model" if version < min(_VERSIONS) else "Update termchat"
    return f"is GGUF version {version}, but only versions 2 and 3 can be read. {way_out}."
