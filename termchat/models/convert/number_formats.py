"""Chooses each tensor's number format, as llama.cpp's own quantiser does for a dense model."""

from dataclasses import replace

from gguf import GGML_QUANT_SIZES, LlamaFileType
from gguf import GGMLQuantizationType as Format

from termchat.models.convert.plan import ImportPlan, PlannedTensor

# These stand in where a row is no whole number of blocks.
_SUBSTITUTES = {Format.Q4_K: Format.Q5_0, Format.Q5_K: Format.Q5_1, Format.Q6_K: Format.Q8_0}
_SENSITIVE = ("attn_v.weight", "ffn_down.weight")


def quantised(plan: ImportPlan, quantisation: str) -> ImportPlan:
    """Return `plan` with its Q8_0 matrices changed to the formats of `quantisation`."""
    names = {tensor.name for tensor in plan.tensors}
    output = "output.weight" if "output.weight" in names else "token_embd.weight"
    layers = len({name.split(".")[1] for name in names if name.startswith("blk.")})
    usual = Format[quantisation.removesuffix("_M")]

    def format_of(tensor: PlannedTensor) -> Format:
        if usual == Format.Q8_0 or tensor.type != Format.Q8_0:
            return tensor.type
        if tensor.name == output:
            return Format.Q6_K if _divides(Format.Q6_K, tensor) else Format.Q8_0
        finer = quantisation.endswith("_M") and _is_sensitive(tensor.name, layers)
        wanted = Format.Q6_K if finer else usual
        return wanted if _divides(wanted, tensor) else _SUBSTITUTES[wanted]

    file_type = int(LlamaFileType[f"MOSTLY_{quantisation}"])
    return replace(
        plan,
        metadata=plan.metadata | {"general.file_type": file_type},
        tensors=[replace(tensor, type=format_of(tensor)) for tensor in plan.tensors],
    )


def _is_sensitive(name: str, layers: int) -> bool:
    """Tell whether a medium (`_M`) mix spends more bits on this tensor.

    It does in the first and last eighth of the layers, and in every third layer between.
    """
    if not name.endswith(_SENSITIVE):
        return False
    layer, eighth = int(name.split(".")[1]), layers // 8
    return not eighth <= layer < 7 * layers // 8 or (layer - eighth) % 3 == 2


def _divides(number_format: Format, tensor: PlannedTensor) -> bool:
    return tensor.shape[-1] % GGML_QUANT_SIZES[number_format][0] == 0
