"""Turns a Document into markdown or HTML."""
