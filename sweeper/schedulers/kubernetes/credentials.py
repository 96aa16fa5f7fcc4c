"""A certificate authority that lives for one cluster."""

import datetime
import ipaddress
import json
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ..base import ClusterHost


def files(host: ClusterHost, port: int) -> dict[str, str]:
    """One identity serves and calls for every component. The authority's key is never written."""
    authority_key, key, account_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    authority = _name("sweeper authority")
    usage = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    authority_extensions = [(x509.BasicConstraints(ca=True, path_length=0), True), (usage, True)]
    extensions = [
        (x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False),
        (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), False),
    ]

    def certificate(subject: x509.Name, own: ec.EllipticCurvePrivateKey, extras: list[tuple[Any, bool]]) -> str:
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            issuer_name=authority,
            subject_name=subject,
            public_key=own.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(days=1),  # The host's clock may be behind.
            not_valid_after=now + datetime.timedelta(days=30),
        )
        for extension, critical in [*extras, (x509.SubjectKeyIdentifier.from_public_key(own.public_key()), False)]:
            builder = builder.add_extension(extension, critical)
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()

    return {
        "pki/ca.crt": certificate(authority, authority_key, authority_extensions),
        "pki/tls.crt": certificate(_name("sweeper", "system:masters"), key, extensions),
        "pki/tls.key": _pem(key),
        "pki/accounts.key": _pem(account_key),
        "kubeconfig": _kubeconfig(host, port),
    }


def _name(common: str, *groups: str) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, common)])


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def _kubeconfig(host: ClusterHost, port: int) -> str:
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": host.path("pki/ca.crt")}
    user = {"client-certificate": host.path("pki/tls.crt"), "client-key": host.path("pki/tls.key")}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sweeper", "cluster": cluster}],
            "users": [{"name": "sweeper", "user": user}],
            "contexts": [{"name": "sweeper", "context": {"cluster": "sweeper", "user": "sweeper"}}],
            "current-context": "sweeper",
        }
    )
