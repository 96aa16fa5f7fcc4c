import trustme

from ..deployment import ClusterHost
from ..templating import render_beside


def files(host: ClusterHost, port: int) -> dict[str, str]:
    """Every component has one identity, and the submitter an ordinary one. The authority's key is never written."""
    authority = trustme.CA(organization_name="sweeper authority", path_length=0)
    identity = authority.issue_cert("127.0.0.1", common_name="sweeper", organization_name="system:masters")
    submitter = authority.issue_cert("submitter.sweeper.invalid", common_name="submitter", organization_name="users")
    accounts = authority.issue_cert("accounts.sweeper.invalid")  # Only its key is used, to sign tokens.
    return {
        "pki/ca.crt": authority.cert_pem.bytes().decode(),
        "pki/tls.crt": identity.cert_chain_pems[0].bytes().decode(),
        "pki/tls.key": identity.private_key_pem.bytes().decode(),
        "pki/submitter.crt": submitter.cert_chain_pems[0].bytes().decode(),
        "pki/submitter.key": submitter.private_key_pem.bytes().decode(),
        "pki/accounts.key": accounts.private_key_pem.bytes().decode(),
        "kubeconfig": render_beside(__file__, "kubeconfig.j2", host=host, port=port),
    }
