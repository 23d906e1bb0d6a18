import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.models.hub.client import RemoteFile
from termchat.models.hub.gguf_models import choose, gguf_models
from termchat.models.hub.references import PART, Reference, is_repo_reference, parse_reference


def chosen(names, wanted=""):
    offers = gguf_models([RemoteFile(f"{name}.gguf", 1, "") for name in names.split()])
    return choose(offers, Reference("a/b", wanted))


@pytest.mark.parametrize(
    ("names", "wanted", "label"),
    [
        ("m-Q8_0 m-Q4_K_S m-UD-Q4_K_M m-Q4_K_M", "", "Q4_K_M"),
        ("m-Q8_0 m-Q4_0 m-BF16", "", "Q4_0"),
        ("m.Q3_K_M m.Q5_K_S m.Q5_K_M m.Q8_0", "", "Q5_K_M"),
        ("m-f16 m-q8_0 m-IQ1_S", "", "Q8_0"),
        ("m-UD-Q4_K_XL m-Q4_K_M", "q4_k_xl", "UD-Q4_K_XL"),
        ("mtp-m-Q4_K_M m-MTP-Q8_0-imatrix", "", "Q8_0"),
        ("m", "", "m"),
        ("small-Q4_0 large-Q4_0", "large-q4_0", "large-Q4_0"),
    ],
)
def test_the_wanted_or_nearest_quantisation_is_chosen(names, wanted, label):
    assert chosen(names, wanted).label == label


def test_an_absent_quantisation_lists_those_on_offer():
    with pytest.raises(TermchatError, match=r"has no Q5_0\. Choose one of Q4_0, Q8_0"):
        chosen("m-Q4_0 m-Q8_0", "Q5_0")


def test_a_shard_that_the_repository_lacks_is_named():
    with pytest.raises(TermchatError, match="lacks the shard m-00002-of-00002"):
        chosen("m-00001-of-00002")


def test_each_model_of_a_repository_gets_its_own_projector():
    hub_model = chosen("a-Q4_0 b-Q8_0 mmproj-a-F16 mmproj-b-F32", "Q8_0")
    assert hub_model.projector.name == "mmproj-b-F32.gguf"


@given(st.lists(st.text("aAqQ48_0-./\\é ", max_size=8), unique=True))
def test_labels_are_distinct_safe_folder_names(stems):
    labels = [
        hub_model.label
        for hub_model in gguf_models([RemoteFile(f"{s}.gguf", 1, "") for s in stems])
    ]
    assert all(re.fullmatch(PART, label) for label in labels)
    assert len({label.lower() for label in labels}) == len(labels)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" a/b.c ", Reference("a/b.c")),
        ("a/b:Q8_0", Reference("a/b", "Q8_0")),
        ("hf.co/a/b:Q8_0", Reference("a/b", "Q8_0")),
        ("https://huggingface.co/a/b/?library=x#top", Reference("a/b")),
        ("https://huggingface.co/a/b?show_file_info=m.gguf", Reference("a/b", "m.gguf")),
        ("https://huggingface.co/a/b/tree/main/Q6_K", Reference("a/b", "Q6_K")),
        ("https://huggingface.co/a/b/resolve/v1/m%201.gguf", Reference("a/b", "m 1.gguf", "v1")),
    ],
)
def test_references_are_read_as_people_copy_them(text, expected):
    assert parse_reference(text) == expected


@pytest.mark.parametrize(
    "text",
    ["", "qwen", "../b", "a/..", "/a/b", "a/b/c", "a/m.gguf", "hf.co/datasets/a", "http://x/a/b"],
)
def test_other_text_is_no_reference(text):
    assert not is_repo_reference(text)


@given(st.sampled_from(["", "hf.co/", "hf.co/a/b/tree/"]), st.text() | st.text("ab./:%2e[?#\n"))
def test_a_reference_never_leads_out_of_its_folder(start, rest):
    if is_repo_reference(start + rest):
        reference = parse_reference(start + rest)
        assert re.fullmatch(f"{PART}/{PART}", reference.repo)
        assert ".." not in reference.revision
