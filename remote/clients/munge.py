"""Credentials come from the cluster's munged, through the build's own libmunge."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p

from .base import CallFailed

OPTION_SOCKET = 8


class Credentials:
    """A credential can be used once, so this makes new ones with the payload and restrictions of a sample."""

    def __init__(self, socket_path: str, sample: bytes) -> None:
        try:
            self._library = library = ctypes.CDLL("libmunge.so.2")
        except OSError as error:
            raise CallFailed(f"libmunge cannot be loaded: {error}") from error
        library.munge_ctx_create.restype, library.munge_strerror.restype = c_void_p, c_char_p
        self._free = ctypes.CDLL(None).free
        self._context = c_void_p(library.munge_ctx_create())
        self._check(library.munge_ctx_set(self._context, OPTION_SOCKET, os.fsencode(socket_path)))
        # Decoding leaves the sample's lifetime and restrictions in the context.
        payload, size, uid = c_void_p(), c_int(), c_uint()
        self._check(library.munge_decode(sample, self._context, byref(payload), byref(size), byref(uid), None))
        self._payload = ctypes.string_at(payload, size.value)
        self._free(payload)
        if uid.value != os.geteuid():
            raise CallFailed(f"the credential is of another account (uid {uid.value})")

    def fresh(self) -> bytes:
        made = c_char_p()
        self._check(self._library.munge_encode(byref(made), self._context, self._payload, len(self._payload)))
        credential = made.value or b""
        self._free(made)
        return credential

    def _check(self, status: int) -> None:
        if status:
            raise CallFailed(f"munge failed: {self._library.munge_strerror(status).decode()}")
