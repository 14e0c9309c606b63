import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.runtime.pool.turns import MAX_QUEUED, Ticket, Turns


def put(turns, client):
    turns.put(client, ticket := Ticket(Job(), client, None))
    return ticket.job


def test_clients_take_turns_and_a_cancelled_request_has_none():
    turns = Turns()
    jobs = [put(turns, client) for client in ("api", "api", "api", "api", "chat", "chat")]
    jobs[0].cancel()
    assert len(turns) == 5
    assert [ticket.command for ticket in iter(turns.take, None)] == ["api", "chat", "api", "chat", "api"]


def test_a_full_queue_refuses_that_client_alone_and_cancelling_makes_room():
    turns = Turns()
    waiting = [put(turns, "api") for _ in range(MAX_QUEUED)]
    with pytest.raises(RadeonChatError, match="already waiting"):
        put(turns, "api")
    put(turns, "chat")
    waiting[3].cancel()
    put(turns, "api")
    assert len(turns) == MAX_QUEUED + 1
