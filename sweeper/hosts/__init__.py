"""This package holds the hosts' connections, agents and leases, and makes a host of this machine."""
