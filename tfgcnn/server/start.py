"""Starting the server, after every check that needs no TensorFlow."""

import gc
import ipaddress
import re
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from tfgcnn.base.errors import UserError
from tfgcnn.base.installing import install_command
from tfgcnn.base.log import logger
from tfgcnn.runs.exports import find_export
from tfgcnn.server.protocol import Model
from tfgcnn.server.versions import Source
from tfgcnn.settings.config import FLAGS


def serve_export(
    source: Source,
    load: Callable[[Path], Model],
    host: str = FLAGS["host"].default,
    port: int = FLAGS["port"].default,
    model_name: str = FLAGS["model_name"].default,
) -> None:
    """Returns, or raises the signal again, once the requests in flight have their answers."""
    try:
        from tfgcnn.server.app import App
        from tfgcnn.server.http_server import HttpServer
        from tfgcnn.server.reloader import Reloader
    except ImportError:
        command = install_command("httptools", "prometheus_client", "uvicorn")
        raise UserError("serve needs more packages.", f"Run: {command}") from None
    if not re.fullmatch(r"[\w.-]+", model_name, re.ASCII):
        raise UserError(
            f"--model_name={model_name} is not valid.", "Use letters, digits, ., _ and -."
        )
    versions = source.after(None)
    # The newest folder may have only just been made. The reloader takes it once it is filled.
    version = next((one for one in versions if find_export(one.path)), versions[0])
    with _bound(host, port) as listener:
        # No variable here may hold the model, or a new version could not free it.
        app = App(model_name, version.number, load(version.path))
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            logger.warning(f"Anyone who can reach {address} can use the model, with no password.")
        try:
            listener.listen(socket.SOMAXCONN)
        except OSError as error:  # Another server bound the port while neither was listening.
            raise _taken(host, port, error) from None
        url = (
            f"http://{f'[{address}]' if ':' in address else address}:{port}/v1/models/{model_name}"
        )
        logger.info(f"Serving {version.path} at {url}:predict")
        # Otherwise a full collection walks all of TensorFlow's objects while requests wait.
        gc.freeze()
        with Reloader(app, source, load, version).polling():
            HttpServer(app).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """It does not listen yet, so that nobody waits on a model that is still loading."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
        try:
            if sys.platform != "win32":  # There it would let two servers share the port.
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except (OSError, UnicodeError) as error:
        raise _taken(host, port, error) from None
    return listener


def _taken(host: str, port: int, error: Exception) -> UserError:
    reason = getattr(error, "strerror", error)
    return UserError(
        f"Cannot listen on {host}, port {port}: {reason}.", "Give another --host or --port."
    )
