"""Words the errors for which the environment's network settings are at fault."""

NOT_SOCKS = "the proxy does not answer as a SOCKS5 proxy does"


def unusable_settings(error: Exception) -> str:
    """Explain the error without its own text, which may quote a proxy's password."""
    return (
        f"The network settings cannot be used ({type(error).__name__}). Check SSL_CERT_FILE and "
        "the proxy variables. A proxy starts with http://, https://, socks5:// or socks5h://."
    )
