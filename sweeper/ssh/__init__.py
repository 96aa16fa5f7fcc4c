"""Runs a command on a host, through paramiko or the system's ssh: argv in, bytes out."""
