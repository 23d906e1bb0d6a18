"""Tells the Windows code pages apart.

charset-normalizer reads much Western text as Central European (`São` as `Săo`), so the Latin
pages are told by whose alphabet the accented letters spell, and it judges only the other scripts.
"""

import re

_SAMPLE = 2**16
# fmt: off
_ALPHABETS = {  # an earlier page wins a tie
    "cp1252": ("àâæçéèêëîïôœùûüÿ", "äöüßé", "áéíñóúü", "áâãàçéêíóôõú", "àèéìòóù", "æøåé", "åäöé",
               "àçèéíïòóúü", "áéèëïóöü", "áæðéíóöúýþ"),
    "cp1250": ("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž", "áéíóöőúüű", "ăâîşţ", "čćđšž"),
    "cp1254": ("âçğıİöşü",),
    "cp1257": ("ąčęėįšųūž", "āčēģīķļņšūž", "äöõüšž"),
}
# fmt: on
_WESTERN = "cp1252"
_ONE_BYTE_PAGES = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874"]
_TWO_BYTE_PAGES = ["cp932", "cp936", "cp949", "cp950"]
_CLEAR_FIT = 0.8
_MIXED_FIT = 0.85
"""What a Western letter is worth outside any one language, as in a list of names."""
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_WORD_BYTES = re.compile(rb"[A-Za-z]?(?:[\x80-\xff][@-~]?)+")
_LOWER_CASE_RUN = re.compile(rb"[\xc0-\xff][\xe0-\xff]*")
_IN_CONTEXT = re.compile(r"(?<=(.))([^\x00-\x7f])(?=(.))", re.DOTALL)
_WITHIN_WORDS = "’‘´–—…·\xa0\xad"
_BESIDE_WORDS = "“”„‚«»‹›€£¥¢©®™°±×÷§¶•µ²³¼½¾¿¡ºª‰"


def code_page(data: bytes) -> str:
    """The likeliest one for text that is not Unicode."""
    first = _HIGH_BYTE.search(data)
    start = max(0, first.start() - 200) if first else 0
    sample = data[start : start + _SAMPLE]
    words = b" %s " % b" ".join(_WORD_BYTES.findall(sample)[:500])
    fits = {page: _fit(words.decode(page, "replace"), page) for page in _ALPHABETS}
    latin = max(fits, key=fits.__getitem__)
    return latin if fits[latin] >= _CLEAR_FIT else _other_script(sample) or latin


def _fit(text: str, page: str) -> float:
    """The share of the characters beyond ASCII that one language of the page accounts for."""
    found = _IN_CONTEXT.findall(text)
    signs, letters = 0, []
    for before, character, after in found:
        if not (before.isascii() or after.isascii()) and before.isalpha() and after.isalpha():
            continue  # a run of accented letters is how other scripts look
        within = before.isalpha() and after.isalpha()
        if character in _WITHIN_WORDS or (character in _BESIDE_WORDS and not within):
            signs += 1
        elif not (character.isupper() and before.islower()):
            letters.append(character)

    def spelt(alphabet: str) -> int:
        return sum(letter in alphabet or letter.lower() in alphabet for letter in letters)

    best: float = max(map(spelt, _ALPHABETS[page]))
    if page == _WESTERN:
        best = max(best, _MIXED_FIT * spelt("".join(_ALPHABETS[page])))
    return (signs + best) / max(1, len(found))


def _other_script(sample: bytes) -> str | None:
    from charset_normalizer import from_bytes

    # A lone Cyrillic or Greek word is also a few valid Chinese characters.
    alphabetic = all(map(_LOWER_CASE_RUN.fullmatch, re.findall(rb"[\x80-\xff]+", sample)))
    pages = _ONE_BYTE_PAGES if alphabetic else _ONE_BYTE_PAGES + _TWO_BYTE_PAGES
    text = b"\n".join(line for line in sample.split(b"\n") if not line.isascii())
    # The sample may end inside a character.
    for attempt in (text, text[:-1]):
        if best := from_bytes(attempt, cp_isolation=pages, preemptive_behaviour=False).best():
            return best.encoding
    return None
