# remote/ is installed as sweeper.remote, which a type checker cannot see from the source tree.
from remote import protocol as protocol
from remote import spec as spec
