"""The agent: one process a host for a whole sweep, which owns all that the sweep starts or writes there."""


class Refused(Exception):
    """A request that cannot be met, with a message meant for the user."""
