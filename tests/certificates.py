"""Certificates for a test, made by the openssl command."""

import ssl
import subprocess
from typing import NamedTuple

HOSTS = "DNS:localhost,IP:127.0.0.1,IP:::1"


def openssl(*args):
    subprocess.run(["openssl", *map(str, args)], check=True, capture_output=True)


class Identity(NamedTuple):
    certificate: str
    key: str

    @property
    def settings(self):
        return [f"tls.certificate={self.certificate}", f"tls.key={self.key}"]


def make(folder, name, *options):
    made = Identity(str(folder / f"{name}.pem"), str(folder / f"{name}.key"))
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", made.key]
    openssl("req", "-x509", "-config", "/dev/null", "-subj", f"/CN={name}", *key, "-out", made.certificate, *options)
    return made


class Authority:
    def __init__(self, folder, name, parent=None):
        self.folder = folder
        powers = ["-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=keyCertSign"]
        self.own = make(folder, name, *powers, *(parent.signing if parent else []))
        self.certificate = self.own.certificate
        self.signing = ["-CA", self.own.certificate, "-CAkey", self.own.key]

    def issue(self, name, hosts=HOSTS):
        return make(self.folder, name, *self.signing, "-addext", f"subjectAltName={hosts}")

    def trusted(self, identity=None):
        """What a client needs that trusts this authority alone."""
        context = ssl.create_default_context(cafile=self.certificate)
        if identity:
            context.load_cert_chain(*identity)
        return context
