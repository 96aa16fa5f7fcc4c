class Aliases:
    """Users and accounts are numbered as they are met, so that no name of theirs reaches a host or a result."""

    def __init__(self) -> None:
        self._users: dict[str, str] = {}
        self._accounts: dict[str, str] = {}

    def user(self, name: str) -> str:
        return self._users.setdefault(name.lower(), f"user{len(self._users) + 1}")

    def account(self, name: str) -> str:
        return self._accounts.setdefault(name.lower(), f"account{len(self._accounts) + 1}")
