"""A throwaway certificate authority, and the server certificate that it signs."""

import ipaddress
import ssl
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CA_FILE = "ca.pem"
_CA_KEY_FILE = "ca-key.pem"
_CA_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Stook sandbox CA")])
_PEM = serialization.Encoding.PEM

Key = ec.EllipticCurvePrivateKey


def server_context(folder: Path, hosts: Iterable[str]) -> ssl.SSLContext:
    """Serve `hosts` under the authority in `folder`, which is made on first use."""
    authority, key = _authority(folder), ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Stook sandbox")])
    certificate = (
        _draft(name, key, authority, days=365)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(authority, hashes.SHA256())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as chain:
        chain.write(_key_bytes(key) + certificate.public_bytes(_PEM))
        chain.flush()
        context.load_cert_chain(chain.name)
    return context


def _authority(folder: Path) -> Key:
    key_file, ca_file = folder / _CA_KEY_FILE, folder / CA_FILE
    if key_file.exists() and ca_file.exists():
        try:
            kept = serialization.load_pem_private_key(key_file.read_bytes(), password=None)
        except ValueError:
            kept = None
        if not isinstance(kept, Key):
            raise ValueError(f"{key_file}: not the sandbox's key; delete it to get a new one")
        return kept
    key = ec.generate_private_key(ec.SECP256R1())
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        _draft(_CA_NAME, key, key, days=3650)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .sign(key, hashes.SHA256())
    )
    folder.mkdir(parents=True, exist_ok=True)
    key_file.touch(mode=0o600)
    key_file.write_bytes(_key_bytes(key))
    ca_file.write_bytes(certificate.public_bytes(_PEM))
    return key


def _draft(subject: x509.Name, key: Key, signer: Key, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    # Python 3.13 verifies strictly, and refuses a chain without both key identifiers.
    signer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(_CA_NAME)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(signer_id, critical=False)
    )


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _key_bytes(key: Key) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
