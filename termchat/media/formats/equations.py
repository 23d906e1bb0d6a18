"""Writes Office's equations as LaTeX."""

from typing import Any

_TEMPLATES = {
    "f": r"\frac{{{num}}}{{{den}}}",
    "sSup": "{e}^{{{sup}}}",
    "sSub": "{e}_{{{sub}}}",
    "sSubSup": "{e}_{{{sub}}}^{{{sup}}}",
    "sPre": "{{}}_{{{sub}}}^{{{sup}}}{e}",
    "rad": r"\sqrt[{deg}]{{{e}}}",
    "func": "{fName} {e}",
    "limLow": "{e}_{{{lim}}}",
    "limUpp": "{e}^{{{lim}}}",
    "bar": r"\overline{{{e}}}",
    "nary": "{sign}_{{{sub}}}^{{{sup}}} {e}",
    "acc": "{e}{sign}",
}
_SLOTS = ("num", "den", "e", "sub", "sup", "deg", "fName", "lim")
_USUAL_SIGNS = {"nary": "∫", "acc": "\u0302"}
_LISTS = {"m": ("mr", "matrix"), "eqArr": ("e", "aligned")}


def equation(element: Any) -> str:
    latex = _latex(element)
    return latex.strip() and f"${latex.strip()}$"


def _latex(element: Any) -> str:
    name = "" if element is None else str(element.tag).rpartition("}")[2]
    if name in ("", "del") or name.endswith("Pr"):
        return ""
    if name == "t":
        return element.text or ""
    if name in _TEMPLATES:
        slots = {slot: _latex(element.find(f"{{*}}{slot}")) for slot in _SLOTS}
        if name == "f" and _setting(element, "type", "") == "noBar":
            return r"{{{num} \atop {den}}}".format(**slots)
        sign = _setting(element, "chr", _USUAL_SIGNS.get(name, ""))
        latex = _TEMPLATES[name].format(sign=sign, **slots)
        return latex.replace("_{}", "").replace("^{}", "").replace(r"\sqrt[]", r"\sqrt")
    if name == "d":
        inside = _joined(element, "e", _setting(element, "sepChr", "|"))
        opening, closing = _setting(element, "begChr", "("), _setting(element, "endChr", ")")
        return opening.replace("{", r"\{") + inside + closing.replace("}", r"\}")
    if name in _LISTS:
        row, environment = _LISTS[name]
        rows = _joined(element, row, r" \\ ")
        return rf"\begin{{{environment}}} {rows} \end{{{environment}}}"
    return _joined(element, "*", " & " if name == "mr" else "")


def _joined(element: Any, name: str, separator: str) -> str:
    return separator.join(map(_latex, element.iterfind(f"{{*}}{name}")))


def _setting(element: Any, name: str, usual: str) -> str:
    """Return a setting from the element's properties, which are its first child."""
    found = element[0].find(f"{{*}}{name}") if len(element) else None
    return usual if found is None else next(iter(found.attrib.values()), "")
