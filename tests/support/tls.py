"""A certificate authority, and a certificate from it for loopback."""

import ssl

import grpc
import trustme


class Certificates:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.authority = trustme.CA()
        self.ca, self.cert, self.key = folder / "ca.pem", folder / "cert.pem", folder / "key.pem"
        self.authority.cert_pem.write_to_path(self.ca)
        self.renew()
        self.receiver = {"cert_file": str(self.cert), "key_file": str(self.key), "client_ca_file": str(self.ca)}
        self.sender = {"cert_file": str(self.cert), "key_file": str(self.key), "ca_file": str(self.ca)}

    def renew(self, authority=None, **options):
        """Replaces the certificate and its key, one after the other."""
        leaf = (authority or self.authority).issue_cert("127.0.0.1", "localhost", "backend.invalid", **options)
        leaf.cert_chain_pems[0].write_to_path(self.cert)
        leaf.private_key_pem.write_to_path(self.key)

    def server_context(self, mutual=True):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(self.cert, self.key)
        context.verify_mode = ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE
        return context

    def client_context(self, identity=None):
        context = ssl.create_default_context(cafile=self.ca)
        if identity:
            context.load_cert_chain(identity.cert, identity.key)
        return context

    def grpc_server_credentials(self):
        return grpc.ssl_server_credentials(
            [(self.key.read_bytes(), self.cert.read_bytes())], self.ca.read_bytes(), True
        )

    def grpc_channel_credentials(self, identity):
        return grpc.ssl_channel_credentials(self.ca.read_bytes(), identity.key.read_bytes(), identity.cert.read_bytes())
