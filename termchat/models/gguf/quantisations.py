"""The names and sizes of ggml's number formats.

The `gguf` package has these tables too, but importing it loads numpy, which launch cannot afford.
"""

import re
from typing import NamedTuple

DEFAULT = "Q4_K_M"


class TensorType(NamedTuple):
    """A number format, which packs `block_values` numbers into `block_bytes`."""

    name: str
    block_values: int
    block_bytes: int


# fmt: off
TENSOR_TYPES = {number: TensorType(*row) for number, row in {
    0: ("F32", 1, 4), 1: ("F16", 1, 2), 2: ("Q4_0", 32, 18), 3: ("Q4_1", 32, 20),
    6: ("Q5_0", 32, 22), 7: ("Q5_1", 32, 24), 8: ("Q8_0", 32, 34), 10: ("Q2_K", 256, 84),
    11: ("Q3_K", 256, 110), 12: ("Q4_K", 256, 144), 13: ("Q5_K", 256, 176),
    14: ("Q6_K", 256, 210), 15: ("Q8_K", 256, 292), 16: ("IQ2_XXS", 256, 66),
    17: ("IQ2_XS", 256, 74), 18: ("IQ3_XXS", 256, 98), 19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18), 21: ("IQ3_S", 256, 110), 22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136), 24: ("I8", 1, 1), 25: ("I16", 1, 2), 26: ("I32", 1, 4),
    27: ("I64", 1, 8), 28: ("F64", 1, 8), 29: ("IQ1_M", 256, 56), 30: ("BF16", 1, 2),
    34: ("TQ1_0", 256, 54), 35: ("TQ2_0", 256, 66), 39: ("MXFP4", 32, 17),
    40: ("NVFP4", 64, 36), 41: ("Q1_0", 128, 18), 42: ("Q2_0", 64, 18),
}.items()}

FILE_TYPES = {
    0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 7: "Q8_0", 8: "Q5_0", 9: "Q5_1", 10: "Q2_K",
    11: "Q3_K_S", 12: "Q3_K_M", 13: "Q3_K_L", 14: "Q4_K_S", 15: "Q4_K_M", 16: "Q5_K_S",
    17: "Q5_K_M", 18: "Q6_K", 19: "IQ2_XXS", 20: "IQ2_XS", 21: "Q2_K_S", 22: "IQ3_XS",
    23: "IQ3_XXS", 24: "IQ1_S", 25: "IQ4_NL", 26: "IQ3_S", 27: "IQ3_M", 28: "IQ2_S", 29: "IQ2_M",
    30: "IQ4_XS", 31: "IQ1_M", 32: "BF16", 36: "TQ1_0", 37: "TQ2_0", 38: "MXFP4_MOE", 39: "NVFP4",
    40: "Q1_0", 41: "Q2_0",
}
# fmt: on

IN_NAME = re.compile(
    r"(?<![a-z0-9])(?:UD-)?"
    r"(?:[IT]?Q\d(?:_(?:K|NL|X{0,2}[SML]|\d))*|(?:BF|FP?)(?:16|32)|(?:MX|NV)FP4(?:_MOE)?)"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)
_NEAR_DEFAULT = (DEFAULT, "Q4_K", "Q4_K_L", "Q4_K_XL", "Q4_K_S", "IQ4_NL", "IQ4_XS", "Q4_0")


def named_in(file_name: str) -> str:
    """Return the quantisation that a file's name states, or an empty string."""
    found = IN_NAME.findall(file_name)
    return found[-1].upper() if found else ""


def distance_from_default(label: str) -> tuple[float, int]:
    """Return a sort key that puts the best substitutes for the default quantisation first."""
    plain = named_in(label).removeprefix("UD-")
    if plain in _NEAR_DEFAULT:
        return 0, 2 * _NEAR_DEFAULT.index(plain) + (plain != label)
    digits = re.search(r"\d+", plain)
    bits = int(digits[0]) if digits else 64
    # A bit too few costs more in quality than a bit too many costs in memory.
    return (bits - 3.9 if bits >= 4 else 2.5 * (4 - bits)), not plain.endswith("_M")
