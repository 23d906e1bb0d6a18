"""Dummy secrets, put together here so that no file of the project looks like a key."""


def pem(label: str) -> str:
    return f"-----BEGIN {label}-----\nZHVtbXk=\n-----END {label}-----\n"


CERTIFICATE_AND_KEY = pem("CERTIFICATE") + pem("PRIVATE KEY")
