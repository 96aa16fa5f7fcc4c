"""Turns the top of a waiting thread's stack into frames, with elfutils' libdw, which perf needs too."""

from __future__ import annotations

import ctypes
import re
import struct
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_char_p, c_int, c_uint64, c_void_p
from typing import Any

from .frames import Frame

DEEPEST = 40
FRAME_POINTER = 6  # This is DWARF's number for it on x86-64, and the stack pointer has the next.
SYMBOL = struct.Struct("16xQ")  # An ELF symbol ends with its size.
CODE = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) ..x", re.MULTILINE)

ReadMemory = CFUNCTYPE(c_bool, c_void_p, c_uint64, POINTER(c_uint64), c_void_p)
SetRegisters = CFUNCTYPE(c_bool, c_void_p, c_void_p)
FindThread = CFUNCTYPE(c_bool, c_void_p, c_int, c_void_p, c_void_p)
VisitFrame = CFUNCTYPE(c_int, c_void_p, c_void_p)


def load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libdw.so.1")
    except OSError as error:
        raise OSError(f"{error}; install it (libdw1 on Debian and Ubuntu, elfutils-libs elsewhere)") from None
    for name in ("dwfl_begin", "dwfl_addrmodule", "fmemopen"):
        getattr(library, name).restype = c_void_p
    library.dwfl_module_addrinfo.restype = library.dwfl_module_info.restype = c_char_p
    return library


def _table(*functions: Any) -> Any:
    return (c_void_p * len(functions))(*(ctypes.cast(each, c_void_p) for each in functions))


class Image:
    """An image is a program with its libraries, at the addresses that one process had them."""

    def __init__(self, library: ctypes.CDLL, maps: str) -> None:
        self._dw, self._frames = library, dict[int, Frame]()
        self._code = [range(int(start, 16), int(end, 16)) for start, end in CODE.findall(maps)]
        self._pc = self._sp = 0
        self._words: tuple[int, ...] = ()
        # libdw keeps pointers to these tables and callbacks.
        self._finders = _table(library.dwfl_linux_proc_find_elf, library.dwfl_build_id_find_debuginfo, None, None)
        any_thread = FindThread(lambda *_: True)
        self._callbacks = (any_thread, any_thread, ReadMemory(self._read), SetRegisters(self._set_registers))
        self._thread = _table(*self._callbacks, None, None)
        self._handle, text = c_void_p(library.dwfl_begin(self._finders)), maps.encode()
        stream = c_void_p(library.fmemopen(text, ctypes.c_size_t(len(text)), b"r"))
        library.dwfl_linux_proc_maps_report(self._handle, stream)
        library.fclose(stream)
        library.dwfl_report_end(self._handle, None, None)
        library.dwfl_attach_state(self._handle, None, 1, self._thread, None)

    def close(self) -> None:
        self._dw.dwfl_end(self._handle)

    def unwind(self, pc: int, sp: int, stack: bytes) -> list[Frame]:
        """The frames are from the innermost out."""
        self._pc, self._sp, self._words = pc, sp, struct.unpack_from(f"{len(stack) // 8}Q", stack)
        addresses: list[int] = []

        def visit(frame: int, _: object) -> bool:
            address = c_uint64()
            self._dw.dwfl_frame_pc(c_void_p(frame), byref(address), None)
            addresses.append(address.value - 1)  # The address is that of the instruction after the call.
            return len(addresses) >= DEEPEST

        self._dw.dwfl_getthread_frames(self._handle, 1, VisitFrame(visit), None)
        return [self._frame(address) for address in addresses if self._is_code(address)]

    def _is_code(self, address: int) -> bool:
        return any(address in each for each in self._code)

    def _word_at(self, address: int) -> int | None:
        at, misaligned = divmod(address - self._sp, 8)
        return self._words[at] if 0 <= at < len(self._words) and not misaligned else None

    def _read(self, _: object, address: int, result: Any, __: object) -> bool:
        result[0] = (word := self._word_at(address)) or 0
        return word is not None

    def _set_registers(self, thread: int, _: object) -> bool:
        self._dw.dwfl_thread_state_register_pc(c_void_p(thread), c_uint64(self._pc))
        registers = (c_uint64 * 2)(self._frame_pointer(), self._sp)
        return bool(self._dw.dwfl_thread_state_registers(c_void_p(thread), FRAME_POINTER, 2, registers))

    def _frame_pointer(self) -> int:
        """The kernel does not tell this register, so it is taken to point at the first plausible frame record."""
        for at, saved in enumerate(self._words[:-1]):
            here = self._sp + 8 * at
            if here < saved < here + 2**20 and self._is_code(self._words[at + 1]):
                return here
        return 0

    def _frame(self, address: int) -> Frame:
        if address not in self._frames:
            module = c_void_p(self._dw.dwfl_addrmodule(self._handle, c_uint64(address)))
            start, into, symbol = c_uint64(), c_uint64(), ctypes.create_string_buffer(SYMBOL.size)
            file = self._dw.dwfl_module_info(module, None, byref(start), None, None, None, None, None) or b""
            name = self._dw.dwfl_module_addrinfo(module, c_uint64(address), byref(into), symbol, None, None, None)
            # Past a symbol's end lies a function whose own symbol was stripped.
            is_within = name and into.value < SYMBOL.unpack(symbol.raw)[0]
            text = name.decode(errors="replace") if is_within else None
            self._frames[address] = Frame(text, file.decode(errors="replace"), address - start.value)
        return self._frames[address]
