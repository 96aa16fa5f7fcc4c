"""Hosts and what is put on them: builds, sessions with the agents, running clusters, the local sandbox."""
