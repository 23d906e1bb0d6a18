"""Finds out whether the terminal can show real pixels."""

import logging

log = logging.getLogger(__name__)


def graphics_protocol() -> str | None:
    """Return `kitty`, `sixel` or None. This asks the terminal, so no app may be reading it."""
    try:
        from textual_image import renderable, widget  # noqa: F401 - each probes as it is imported
    except Exception:
        log.exception("The terminal's graphics could not be probed")
        return None
    names: dict[type, str] = {renderable.TGPImage: "kitty", renderable.SixelImage: "sixel"}
    return names.get(renderable.Image)
