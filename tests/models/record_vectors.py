"""Writes `minilm_vectors.json`: what the ONNX export of all-MiniLM-L6-v2 gives for some texts.

Run it with onnxruntime, tokenizers (0.x) and huggingface_hub installed. termchat has no part in it.
"""

import base64
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

REPO = "Xenova/all-MiniLM-L6-v2"
TEXTS = [
    "The ferry leaves the pier at seven.",
    "",
    "L'élève a goûté une CRÈME BRÛLÉE à Noël.",
    "Cafe\u0301 Zu\u0308rich, Straße, İstanbul, Øresund, Łódź",
    "Tôi thích ăn phở ở Hà Nội.",
    "今天北京的天气很好，我们去公园。",
    "東京でガイドブックを買いました。",
    "오늘 서울의 날씨가 좋습니다.",
    "Йошкар-Ола — столица; ΟΔΥΣΣΕΥΣ είναι εδώ.",
    "भारत की राजधानी नई दिल्ली है।",
    "مَرْحَبًا بالعالم",
    "def f(x):\n\treturn x**2  # 5 € ≠ $5 🙂\u200b\xa0ok",
    "A long report on tides, boats and the price of fish. " * 60,
]


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)
    model, vectors = InferenceSession(hf_hub_download(REPO, "onnx/model.onnx")), {}
    for text in TEXTS:
        ids = np.array([tokenizer.encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = model.run(None, feed)[0][0].mean(0)
        half = (mean / np.linalg.norm(mean)).astype("<f2")
        vectors[text] = base64.b64encode(half.tobytes()).decode()
    Path(__file__).with_name("minilm_vectors.json").write_text(json.dumps(vectors, indent=1) + "\n")


if __name__ == "__main__":
    main()
