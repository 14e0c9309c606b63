import os

import pytest

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import Settings
from radeonchat.inference import Sampling
from radeonchat.models import read_model, scan_library, with_chosen_files
from tests.support.model_files import add_blob, ollama_manifest, put, refusal, write_model, write_projector

SEEING = {"tokenizer.chat_template": "{% if part.type == 'image' %}<image>{% endif %}"}


@pytest.mark.parametrize(
    ("model", "projector"),
    [
        ("Eye-4B-Q4_K_M.gguf", "mmproj-F16.gguf"),
        ("Eye-4B-Q4_K_M.gguf", "mmproj-model-f16.gguf"),
        ("Eye-4B.Q4_K_M.gguf", "Eye-4B.mmproj-Q8_0.gguf"),
        ("Q4_K_M/Eye-4B-Q4_K_M.gguf", "mmproj-BF16.gguf"),
        ("models--a--Eye/snapshots/1f/Eye-4B-Q4_K_M.gguf", "models--a--Eye/snapshots/2e/mmproj-F16.gguf"),
        ("eye.gguf", "eye-proj.GGUF"),
    ],
)
def test_a_projector_is_found_as_publishers_name_it(tmp_path, model, projector):
    write_projector(tmp_path / projector)
    found = read_model(write_model(tmp_path / model))
    assert (found.projector.path, found.capabilities) == (tmp_path / projector, ("vision",))


def test_in_a_shared_folder_each_model_gets_its_own_projector_or_none(tmp_path):
    for name in ("Owl", "Hawk"):
        write_projector(tmp_path / f"mmproj-{name}-f32.gguf")
        write_projector(tmp_path / f"mmproj-{name}-f16.gguf")
    write_projector(tmp_path / "mmproj-F16.gguf", width=128)
    (tmp_path / "mmproj-broken.gguf").write_text("<html>")
    paths = [write_model(tmp_path / f"{name}-Q8_0.gguf", keys=SEEING) for name in ("Owl", "Hawk")]
    paths.append(write_model(tmp_path / "Mole-Q8_0.gguf"))
    found = [read_model(path).projector for path in paths]
    assert [file and file.path.name for file in found] == [
        "mmproj-Owl-f16.gguf",
        "mmproj-Hawk-f16.gguf",
        None,
    ]


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        ("Owl-4B-tuned", {}, "mmproj-Owl-4B-f16.gguf"),
        ("Owl-2-4B", SEEING, "mmproj-Owl-2-4B-Q8_0.gguf"),
        ("Hawk-4B", SEEING, None),
        ("owl", {}, None),
        ("Owlet-4B", {}, None),
    ],
)
def test_a_neighbours_projector_of_the_same_width_is_left_to_it(tmp_path, name, keys, expected):
    for owner, quantisation in (("Owl-4B", "f16"), ("Owl-2-4B", "Q8_0")):
        write_model(tmp_path / f"{owner}-Q4_0.gguf", keys=SEEING)
        write_projector(tmp_path / f"mmproj-{owner}-{quantisation}.gguf")
    found = read_model(write_model(tmp_path / f"{name}-Q8_0.gguf", keys=keys)).projector
    assert (found and found.path.name) == expected


def test_a_scan_lists_a_crowded_folder_once(tmp_path, monkeypatch):
    for number in range(5):
        write_model(tmp_path / f"Owl-{number}.gguf")
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    assert len(scan_library(Settings(model_folders=(str(tmp_path),)))) == 5
    assert listed.count(tmp_path) == 1


def test_ollama_names_the_projector_in_its_manifest(tmp_path):
    store = tmp_path / "store"
    weights = add_blob(store, write_model(tmp_path / "a/m.gguf").read_bytes())
    projector = add_blob(store, write_projector(tmp_path / "b/p.gguf").read_bytes())
    put(
        store / "manifests/ollama.com/library/eye/latest", ollama_manifest(model=weights, projector=projector)
    )
    (entry,) = scan_library(Settings(model_folders=(str(store),)))
    assert (entry.name, entry.capabilities) == ("eye:latest", ("vision",))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"width": 128}, "width 128"), ({"family": "gemma3"}, "gemma3"), ({"family": "idefics3"}, "only text")],
)
def test_a_strangers_projector_is_refused_with_the_reason(tmp_path, changes, reason):
    projector = write_projector(tmp_path / "mmproj.gguf", **changes)
    model = read_model(write_model(tmp_path / "m.gguf"))
    finding = refusal(with_chosen_files, model, LoadOptions(projector=str(projector)))
    assert (model.projector, finding.cause) == (None, "wrong_projector") and reason in finding.title


def test_a_head_counts_only_with_its_weights(tmp_path):
    keys = {"qwen35.nextn_predict_layers": 1}
    whole = write_model(tmp_path / "a.gguf", "qwen35", keys=keys, tensors=["blk.1.nextn.eh_proj.weight"])
    stripped = write_model(tmp_path / "b.gguf", "qwen35", keys=keys)
    assert (read_model(whole).capabilities, read_model(stripped).capabilities) == (("mtp",), ())


def test_a_head_beside_the_model_is_paired_by_its_width(tmp_path):
    for name, width in (("mtp-big.gguf", 128), ("MTP/small.gguf", 64)):
        write_model(
            tmp_path / name, "gemma4-assistant", keys={"gemma4-assistant.embedding_length_out": width}
        )
    assert read_model(write_model(tmp_path / "m.gguf", "gemma4")).head.path.name == "small.gguf"


def test_a_draft_needs_the_same_vocabulary(tmp_path):
    model, same, other = (
        read_model(write_model(tmp_path / f"{words}.gguf", words=words), "draft") for words in (16, 48, 400)
    )
    assert with_chosen_files(model, LoadOptions(draft=str(same.path))).draft == same
    assert refusal(with_chosen_files, model, LoadOptions(draft=str(other.path))).cause == "wrong_draft"


def test_embedders_are_listed_only_when_asked_for(tmp_path):
    path, settings = write_model(tmp_path / "e.gguf", "bert"), Settings(model_folders=(str(tmp_path),))
    assert scan_library(settings) == ()
    assert [entry.capabilities for entry in scan_library(settings, embedders=True)] == [("embedding",)]
    assert refusal(read_model, path).cause == "not_a_chat_model"
    assert (
        refusal(read_model, write_model(tmp_path / "m.gguf"), "embedding").cause == "not_an_embedding_model"
    )


def test_the_recommended_sampling_leaves_out_impossible_values(tmp_path):
    values = {"temp": 0.6, "top_k": 20, "top_p": 7.0, "min_p": "low", "penalty_repeat": float("nan")}
    path = write_model(tmp_path / "m.gguf", keys={f"general.sampling.{k}": v for k, v in values.items()})
    assert read_model(path).ref.sampling == Sampling(temperature=0.6, top_k=20)
