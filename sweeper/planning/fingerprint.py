import hashlib
import json
from collections.abc import Mapping

from ..base.options import BY_CONTENT, MAY_DIFFER, having
from .settings import Settings


def of(settings: Settings, contents: Mapping[str, object]) -> dict[str, str]:
    given = settings.model_dump(mode="json", exclude={*having(MAY_DIFFER), *having(BY_CONTENT)}, exclude_defaults=True)
    return {name: sha256(value)[:12] for name, value in {**given, **contents}.items()}


def sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
