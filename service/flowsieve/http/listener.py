"""The sockets that the service listens on."""

import logging
import socket
import sys
from contextlib import suppress

from flowsieve.errors import FlowsieveError
from flowsieve.http.settings import ServiceSettings

log = logging.getLogger(__name__)


def listen(settings: ServiceSettings, count: int = 1) -> list[socket.socket]:
    """Give a socket for each worker. Linux shares connections evenly only between separate ones."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        # This also fails if another server has the port, which SO_REUSEPORT alone would not.
        first = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
        address = first.getsockname()[:2]
        sockets = [first] * count
        if count > 1 and sys.platform == "linux":
            first.close()
            sockets = [
                socket.create_server(address, family=family, backlog=2048, reuse_port=True)
                for _ in range(count)
            ]
    except OSError as error:
        where = f"{settings.host} port {settings.port}"
        raise FlowsieveError(f"cannot listen on {where}: {error.strerror}") from error
    url = url_of(settings, sockets[0])
    log.info(f"listening on {url}", extra={"url": url})
    return sockets


def url_of(settings: ServiceSettings, listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    host = f"[{host}]" if listening.family == socket.AF_INET6 else host
    return f"{'https' if settings.tls_cert else 'http'}://{host}:{port}"


def allow_many_connections() -> None:
    """The usual limit of 1,024 open files would be met before ours, and with no answer."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
