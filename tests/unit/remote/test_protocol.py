"""The messages between sweeper and a host's agent."""

import io

from pydantic import TypeAdapter
from sweeper.remote.agent import facts

from sweeper.remote import protocol


def test_a_machine_crosses_the_wire_whole_and_never_shows_its_environment(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    machine = facts.describe()
    wire = io.BytesIO(protocol.encode({"result": machine, "log": b"a\nb"}))
    reply = protocol.decode(wire.readline(), wire.read)
    assert TypeAdapter(protocol.Machine).validate_python(reply["result"]) == machine and reply["log"] == b"a\nb"
    assert machine.environment["TOKEN"] == "hunter2" and "hunter2" not in f"{machine} {machine!r}"
