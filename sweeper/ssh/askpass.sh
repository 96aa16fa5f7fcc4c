#!/bin/sh
# ssh runs this for each prompt. It passes ssh's process id and the prompt to askpass.py, and prints the answer.
exec "$ASKPASS_PYTHON" -I -S -c '
import os, socket, sys
with socket.socket(socket.AF_UNIX) as sweeper:
    sweeper.connect(os.environ["ASKPASS_SOCKET"])
    sweeper.sendall(os.fsencode(f"{os.getppid()} {sys.argv[1]}"))
    sweeper.shutdown(socket.SHUT_WR)
    sys.stdout.buffer.write(sweeper.makefile("rb").read())
' "$1"
