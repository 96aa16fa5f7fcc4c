"""Messages that the tests' own Slurm does not send."""

import struct

import pytest
from sweeper.remote.clients import slurm_wire
from sweeper.remote.clients.base import CallFailed

BATCH_STEP = 0xFFFFFFFB


def message(kind, body, plugin=101, credential=b"MUNGE:AwQF+/==:\0"):
    header = struct.pack("!HHHIHHH", 45 << 8, 0, kind, len(body), 0, 0, 0)
    return header + struct.pack("!II", plugin, len(credential)) + credential + body


def reply(body):
    whole = message(4004, body)
    return struct.pack("!I", len(whole)) + whole


@pytest.fixture
def recorded(monkeypatch):
    monkeypatch.setattr(slurm_wire, "Credentials", lambda *_: None)
    return slurm_wire.SlurmRequest(message(4003, b"a job"), "", [], 1)


@pytest.mark.parametrize(
    "body",
    [struct.pack("!IIII", 77, BATCH_STEP, 0, 0), struct.pack("!QIIIII", 5 << 32 | BATCH_STEP, 77, BATCH_STEP, 1, 0, 0)],
    ids=["up to 25.05", "from 25.11"],
)
def test_the_id_is_read_once_the_reply_is_whole(recorded, body):
    whole = reply(body)
    assert {recorded.job_id(whole[:length]) for length in range(len(whole))} == {None}
    assert recorded.job_id(whole) == "77"


def test_no_id_is_guessed_from_a_reply_of_another_form(recorded):
    with pytest.raises(CallFailed, match="names no job"):
        recorded.job_id(reply(struct.pack("!IIII", 77, 78, 0, 0)))


@pytest.mark.parametrize(
    ("heard", "reason"),
    [
        (b"", "encrypted"),
        (b"\xff" * 40, "unknown form"),
        (message(2001, b"a question"), "not a submit"),
        (message(4003, b"a job", plugin=102, credential=b"token\0"), "no munge credential"),
    ],
)
def test_a_request_that_is_not_recognised_is_never_sent(heard, reason):
    with pytest.raises(CallFailed, match=reason):
        slurm_wire.SlurmRequest(heard, "", [], 1)
