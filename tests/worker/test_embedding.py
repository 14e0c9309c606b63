import numpy as np
import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.worker.protocol import Embed, WarmUp
from tests.worker.in_process import Worker, ask, words


@pytest.fixture(scope="module", params=["bert", "embedder"])
def worker(request, tiny):
    return Worker(tiny(request.param), embedding=True, context=8192)


def embed(worker, *texts, **options):
    return np.stack([np.frombuffer(row, np.float32) for row in worker.call(Embed(texts, **options)).rows])


def test_a_text_has_one_unit_vector_whatever_goes_with_it(worker):
    texts = [words(3 + (37 * n) % 300, n) for n in range(20)]
    together = embed(worker, *texts)
    apart = np.concatenate([embed(worker, text) for text in texts])
    assert together.shape == (20, 128)
    assert np.diag(together @ apart.T) == pytest.approx(1, abs=1e-3)
    assert (together @ apart.T).argmax(axis=1).tolist() == list(range(20))


def test_a_long_text_is_the_same_in_pieces_as_whole(worker, tiny):
    whole = Worker(worker.spec.path.decode(), embedding=True, micro_batch=512)
    assert embed(worker, words(500, 1)) @ embed(whole, words(500, 1)).T == pytest.approx(1, abs=1e-3)


def test_too_long_a_text_is_refused_or_cut(worker):
    worker.call(WarmUp())
    for length in (513, 5_000_000):
        with pytest.raises(RadeonChatError, match="Text 2 is too long") as refusal:
            embed(worker, "Fine", "B" * length)
        assert refusal.value.finding.cause == "prompt_too_long"
        assert worker.call(Embed(("B" * length,), truncate=True)).tokens == 512


def test_a_question_does_not_wait_for_a_folder(worker):
    folder, question = worker.submit(Embed((words(400, 1),) * 30)), worker.submit(Embed(("Why?",)))
    worker.wait(question)
    assert not folder.done()
    folder.cancel()
    assert len(embed(worker, "Still there")) == 1


def test_each_kind_of_model_refuses_the_others_work(worker, tiny):
    with pytest.raises(RadeonChatError, match="cannot write"):
        worker.call(ask("Hi"))
    with pytest.raises(RadeonChatError, match="not an embedding model"):
        Worker(tiny()).call(Embed(("Hi",)))
