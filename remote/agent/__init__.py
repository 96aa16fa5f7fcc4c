"""One agent runs on each host for a whole sweep, and owns all that the sweep starts or writes there."""


class Refused(Exception):
    """A request cannot be met. The message is meant for the user."""
