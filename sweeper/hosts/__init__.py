"""The hosts: their connections, agents and leases, and this machine as one of them."""
