import time
from types import SimpleNamespace

import jwt

from sweeper.schedulers.spur import _token


def test_the_token_makes_the_user_an_admin_for_thirty_days():
    key = "0f" * 32
    token = _token(SimpleNamespace(user="ann", uid=1000), key)
    claims = jwt.decode(token, key.encode(), algorithms=["HS256"])
    issued = claims["iat"]
    assert jwt.get_unverified_header(token) == {"alg": "HS256", "typ": "JWT"}
    assert claims == {"sub": "ann", "uid": 1000, "admin": True, "iat": issued, "exp": issued + 30 * 86400}
    assert abs(issued - time.time()) < 60
