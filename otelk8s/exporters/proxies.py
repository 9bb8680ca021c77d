"""Which proxy, if any, the usual variables name for an endpoint. gRPC and HTTP both ask here, so that they agree."""

import contextlib
import ipaddress
import urllib.request
from urllib.parse import urlsplit


def proxy_for(url: str) -> str | None:
    """`HTTPS_PROXY` or `HTTP_PROXY`, by the URL's scheme. Either case is read, and lower case wins."""
    parts = urlsplit(url)
    variables = urllib.request.getproxies_environment()
    proxy = variables.get(parts.scheme)
    if not proxy or _is_local(parts.hostname or "", variables.get("no", "")):
        return None
    if urllib.request.proxy_bypass_environment(parts.netloc.rpartition("@")[2], variables):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_local(host: str, no_proxy: str) -> bool:
    """Loopback, or an address in a range that `NO_PROXY` lists, such as 10.96.0.0/12. urllib knows neither."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.removesuffix(".").rpartition(".")[2] == "localhost"
    for entry in no_proxy.split(","):
        with contextlib.suppress(ValueError):
            if address in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return address.is_loopback or address.is_unspecified
