"""This package obtains builds, unpacks them, and identifies each by a hash."""
