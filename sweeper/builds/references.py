"""A user names a build as [LABEL=]SOURCE."""

import os
import re

from ..base.errors import UsageError


def without_secrets(text: str) -> str:
    """A URL's credentials or query may be what grants access to it."""
    return re.sub(r"(https?://)(?:[^/@\s]*@)?([^?#\s]*)(?:\?[^#\s]*)?", r"\1\2", text)


def split_label(reference: str) -> tuple[str | None, str]:
    """Splits LABEL=SOURCE. An equals sign in a URL or in the name of a file that exists is not a label's."""
    label, equals, source = reference.partition("=")
    if not equals or re.match(r"https?://", reference) or os.path.exists(reference):
        return None, reference
    if not label.strip() or not label.isprintable() or len(label) > 100 or not source:
        raise UsageError(f"{reference!r:.120} should be LABEL=BUILD, with a label of one short line")
    return label.strip(), source


def is_pr_base(source: str | None, folder: str | os.PathLike[str] = "") -> bool:
    """`base` is the commit that a PR was merged into, unless a build in the folder has that name."""
    return source == "base" and not os.path.exists(os.path.join(folder, "base"))


def is_remote(source: str) -> bool:
    return bool(re.match(r"https?://|pr:|release:|git:", source))
