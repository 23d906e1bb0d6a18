"""Works out which model someone means by less than its whole name."""

from collections.abc import Callable, Sequence

from termchat.core.errors import TermchatError
from termchat.core.text import did_you_mean, one_line
from termchat.models.catalog.locations import OWN, ModelFile
from termchat.models.gguf import filenames, quantisations
from termchat.models.hub.references import is_repo_reference

_SUGGESTIONS = 3
_SHOWN_MATCHES = 8


def best_match(
    name: str, candidates: Sequence[ModelFile], usable: Callable[[ModelFile], bool]
) -> ModelFile | None:
    """Try `name` as a whole name, a repository, then a part. Raises if it is ambiguous."""
    wanted = name.strip().casefold()
    if not wanted:
        return None
    matches = [c for c in candidates if c.name.casefold() == wanted]
    variants = [c for c in candidates if c.name.rpartition(":")[0].casefold() == wanted]
    if variants and not matches:
        return min(variants, key=lambda c: (not usable(c), *_preference(c)))
    matches = matches or [c for c in candidates if wanted in c.name.casefold()]
    # A damaged file is the answer only when nothing else is, so that its error gets shown.
    matches = list(filter(usable, matches)) or matches
    if len(matches) > 1:
        shown = ", ".join(one_line(match.name) for match in matches[:_SHOWN_MATCHES])
        more = " and others" if len(matches) > _SHOWN_MATCHES else ""
        problem = f"{one_line(name, 80)} matches several models: {shown}{more}."
        raise TermchatError("model", f"{problem} Give more of the name.")
    return matches[0] if matches else None


def not_found(name: str, names: Sequence[str]) -> TermchatError:
    shown = one_line(name, 200)
    if name.lower().endswith(".gguf"):
        problem = f"{shown} does not exist."
    else:
        problem = f"No model is named {shown or 'by an empty name'}."
    if is_repo_reference(name):
        advice = f"To download it, run termchat pull {shown}"
    else:
        advice = "List the models with termchat models."
    # What was mistyped is usually only a part of a long name.
    typed = filenames.stem(name)[:200]
    hint = did_you_mean(typed, map(one_line, names), _SUGGESTIONS, partial=True)
    return TermchatError("model", f"{problem}{hint} {advice}")


def _preference(candidate: ModelFile) -> tuple[bool, bool, tuple[float, int]]:
    """Order one repository's quantisations: termchat's own, then the one that a pull takes."""
    label = candidate.name.rpartition(":")[2]
    return candidate.source != OWN, label != "latest", quantisations.distance_from_default(label)
