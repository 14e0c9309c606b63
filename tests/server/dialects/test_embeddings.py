"""Embeddings from a real embedder, through the official clients."""

from contextlib import closing

import numpy as np
import openai
import pytest

from tests.support.api import Api

TEXTS = ["A cat.", "Interest rates"]


@pytest.fixture(scope="module")
def embedding(tiny, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RADEONCHAT_HOME", str(tmp_path_factory.mktemp("embedding")))
        with closing(Api()) as api:
            api.settings.update(embedding_model=str(tiny("bert")))
            yield api.load(tiny())


def rows(answer):
    return np.array([entry.embedding for entry in answer.data])


def test_every_form_gives_the_same_vectors_beside_the_chat_model(embedding):
    answer = embedding.client.embeddings.create(model="bert", input=TEXTS)  # the client asks for base64
    vectors = rows(answer)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1) and not np.allclose(*vectors, atol=0.01)
    assert (answer.model, vectors.shape) == ("bert", (2, 128)) and answer.usage.prompt_tokens > 2
    floats = embedding.client.embeddings.create(model="any", input=TEXTS, encoding_format="float")
    assert np.allclose(rows(floats), vectors)
    assert np.allclose(embedding.ollama.embed("bert:latest", TEXTS).embeddings, vectors)
    assert np.allclose(embedding.ollama.embeddings("bert", TEXTS[1]).embedding, vectors[1], atol=1e-3)
    assert [model.model for model in embedding.ollama.ps().models] == ["llama", "bert"]
    assert embedding.ollama.show("bert").capabilities == ["embedding"]
    assert embedding.chat("Hi", max_tokens=1).model == "llama"


def test_fewer_dimensions_keep_unit_length(embedding):
    whole, short = (
        rows(embedding.client.embeddings.create(model="", input="a", dimensions=n))[0] for n in (128, 8)
    )
    assert np.allclose(short, whole[:8] / np.linalg.norm(whole[:8]))


def test_a_long_text_is_cut_only_where_the_api_says_so(embedding):
    with pytest.raises(openai.BadRequestError) as refusal:
        embedding.client.embeddings.create(model="any", input="word " * 600)
    assert refusal.value.code == "context_length_exceeded"
    assert embedding.ollama.embed("any", "word " * 600).prompt_eval_count <= 512


@pytest.mark.parametrize("options", [{"input": []}, {"input": [[1, 2]]}, {"dimensions": 129}])
def test_a_parameter_is_refused_by_name(embedding, options):
    with pytest.raises(openai.BadRequestError) as refusal:
        embedding.client.embeddings.create(**{"model": "any", "input": "a"} | options)
    assert [refusal.value.param] == list(options)


def test_the_embedder_does_not_chat(embedding):
    with pytest.raises(openai.BadRequestError, match="cannot chat"):
        embedding.chat("Hi", model="bert")
