import threading
from collections.abc import Callable
from typing import Any

from .processes import Group, Processes

OWN_TIMEOUT_S = 600

# A command has a cluster, name, argv, env and cwd, and a hook also has hook_timeout_s.
Command = dict[str, Any]


def is_hook(command: Command) -> bool:
    """A hook may be stopped, and is never run twice. sweeper's own commands, such as cancelling, are the reverse."""
    return command.get("hook_timeout_s") is not None


class Runner:
    def __init__(self, processes: Processes, say: Callable[[str], None]) -> None:
        self.hooks_are_stopped = threading.Event()
        self._processes, self._say = processes, say

    def run(self, command: Command, group: Group) -> list[str]:
        """The result lists what went wrong."""
        name, timeout_s = command["name"], command.get("hook_timeout_s") or OWN_TIMEOUT_S
        argv, env, cwd = command["argv"], command["env"], command["cwd"]
        notice = f"still busy with {name}, for up to {timeout_s:g} s"
        unsaid = [f"{notice}; Ctrl-C stops it" if is_hook(command) else notice]

        def is_stopped() -> bool:
            return is_hook(command) and self.hooks_are_stopped.is_set()

        def goes_on() -> bool:
            if unsaid:
                self._say(unsaid.pop())
            return not is_stopped()

        if is_stopped():
            return [f"{name} was not run, because of the interrupt"]
        try:
            status, output = self._processes.run(group, argv, env, cwd, timeout_s, goes_on)
        except OSError as error:
            status, output = 127, str(error)
        if status == 0:
            return []
        unfinished = "was interrupted" if is_stopped() else f"did not finish within {timeout_s:g} s"
        outcome = unfinished if status is None else f"exited with {status}"
        return [": ".join(filter(None, [f"{name} {outcome}", output.strip()[-500:]]))]
