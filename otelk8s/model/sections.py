"""The parts that several sections of the config file are made of."""

from typing import Annotated

from msgspec import Meta, Struct

# YAML reads a bare `off` as false.
Listen = Annotated[str | bool, Meta(description="Where to listen: `HOST:PORT`, or `off`")]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A map in the config file. A key that it does not declare is an error."""


class ServerTls(Section, frozen=True):
    cert_file: Annotated[str, Meta(description="The receiver's certificate chain, in PEM")]
    key_file: Annotated[str, Meta(description="That certificate's private key")]
    client_ca_file: Annotated[str, Meta(description="If set, senders need a certificate from this CA")] = ""


class ClientTls(Section, frozen=True):
    ca_file: Annotated[str, Meta(description="The CA to trust, in place of the system's")] = ""
    cert_file: Annotated[str, Meta(description="A client certificate, for mutual TLS")] = ""
    key_file: Annotated[str, Meta(description="That certificate's private key")] = ""
