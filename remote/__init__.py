"""This package runs on the hosts. It needs Python 3.9, and uses only the standard library and relative imports."""
