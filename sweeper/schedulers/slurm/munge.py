"""munge, by which Slurm's daemons and clients prove who they are.

Nodes forward a message with its credential, and a munged that sees a credential twice calls it a replay. So each node
has a munged of its own.
"""

from ..deployment import Daemon, Place, Service
from ..programs import Packaged

CREDENTIAL_LIFE_S = 300
PACKAGE = Packaged("munge", ("munge", "libmunge2"), {"munged": ("munged",), "munge": ("munge",)})


def _munged(place: Place) -> Daemon:
    host, socket = place.host, place.host.path(f"munge{place.suffix}.socket")
    argv = [
        host.program("munged"),
        "-F",
        "--force",  # Only this user can enter the socket's directory, and munged takes that for a mistake.
        "--group-update-time=-1",  # Slurm needs no map of groups, and each munged would ask the site's LDAP for one.
        f"--socket={socket}",
        f"--key-file={host.path('munge.key')}",
        *(f"--{kind}-file={host.path(f'munge{place.suffix}.{kind}')}" for kind in ("pid", "seed")),
    ]
    return Daemon(place, argv, up_path=socket, files={"munge.key": place.cluster.secret})


SERVICE = Service(
    "munged",
    "authentication",
    _munged,
    on="each node and submit host",
    package=PACKAGE,
    settings=lambda _: {"AuthType": "auth/munge", "CredType": "cred/munge"},
)
