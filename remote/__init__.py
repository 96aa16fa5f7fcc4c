"""What runs on the hosts. Python 3.9 or later, standard library only, relative imports only."""
