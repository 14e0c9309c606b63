import pytest

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.runtime.jobs import CONTROL, MAX_QUEUED, JobQueue, Task


def test_clients_take_turns_after_control():
    queue, order = JobQueue(), []
    for client in ("api", "api", "api", "chat", "chat", CONTROL):
        queue.put(client, Task(lambda cancel, client=client: order.append(client)))
    while job := queue.take(0):
        job.perform()
    assert order == [CONTROL, "api", "chat", "api", "chat", "api"]


def test_a_full_queue_refuses_that_client_alone_and_cancelling_makes_room():
    queue = JobQueue()
    waiting = [queue.put("api", Task(bool)) for _ in range(MAX_QUEUED)]
    with pytest.raises(RadeonChatError, match="already waiting"):
        queue.put("api", Task(bool)).result(0)
    assert not queue.put("chat", Task(bool)).done()
    waiting[3].cancel()
    assert not queue.put("api", Task(bool)).done()


def test_a_cancelled_job_never_runs():
    job = Task(lambda cancel: pytest.fail("it ran"))
    job.cancel()
    job.perform()
    with pytest.raises(Cancelled):
        job.result(0)
