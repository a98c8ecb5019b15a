"""Who may use the service."""

import hmac
from functools import lru_cache
from urllib.parse import urlsplit

from flowsieve.http.problems import RefusalError
from flowsieve.http.settings import ServiceSettings, is_loopback

Headers = dict[bytes, bytes]

HEALTH_CHECKS = ("/healthz", "/readyz")
# A browser cannot send a token for a page. These hold no data, and ask for the token themselves.
_PAGES = ("/", "/docs", "/openapi.json")
_PAGE_FILES = ("/console/", "/docs/")


class Access:
    """With a token, the token decides. Without, Host and Origin keep foreign web pages out."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._token = settings.token and settings.token.get_secret_value().strip().encode()
        self._names = {name.lower() for name in settings.allowed_hosts}
        self._any_name = not self._names and not is_loopback(settings.host)
        self._is_own_name = lru_cache(maxsize=64)(self._check_name)

    def check(self, path: str, headers: Headers) -> None:
        if path in HEALTH_CHECKS:
            return
        if self._token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._token):
                return
            if path not in _PAGES and not path.startswith(_PAGE_FILES):
                raise RefusalError(401, "send the service's token as `Authorization: Bearer ...`")
            return
        host = headers.get(b"host", b"")
        if len(host) > 300 or not self._is_own_name(host):
            raise RefusalError(403, "the Host header is not a name given with --allowed-hosts")
        origin = headers.get(b"origin")
        if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
            raise RefusalError(403, "pages from another origin may not use this service")

    def _check_name(self, host: bytes) -> bool:
        if self._any_name:
            return True
        try:
            name = urlsplit("//" + host.decode()).hostname or ""
        except ValueError:
            return False
        return b"@" not in host and (is_loopback(name) or name in self._names)
