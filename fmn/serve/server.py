"""Starts the service under Uvicorn, in this process or in several."""

import multiprocessing
import os
import secrets
import signal
import socket
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from fmn.console import console
from fmn.errors import UserError
from fmn.logging import configure_logging
from fmn.serve import metrics
from fmn.serve.app import create_app
from fmn.serve.release_reloader import ReleaseReloader
from fmn.serve.schemas import TokenRequest
from fmn.serve.service import Service
from fmn.storage.output_layout import OutputLayout

# Uvicorn passes its workers nothing but the environment.
_ARGUMENTS_VARIABLE = "FMN_SERVE_ARGUMENTS"


class ServerArguments(BaseModel):
    """The options of `fmn serve` that every worker needs."""

    output_directory: str
    config: Path | None
    assignments: list[str]
    host: str

    def create_service(self) -> Service:
        """Load the active release, and return a service for it."""
        reloader = ReleaseReloader(
            OutputLayout.from_location(self.output_directory), self.config, self.assignments
        )
        return Service(reloader, self.host)


def run_server(arguments: ServerArguments, port: int, workers: int) -> None:
    """Serve with `arguments` on `port`, in `workers` processes, until a signal arrives."""
    # Even with several workers, so that an error is reported once, before any of them starts.
    service, host = arguments.create_service(), arguments.host
    port = _check_port(host, port)
    _print_banner(service, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    if workers == 1:
        _run_uvicorn(_create_process_app(service), host, port, workers)
        return
    del service
    with TemporaryDirectory(prefix="fmn-metrics-") as metrics_directory:
        os.environ[metrics.DIRECTORY_VARIABLE] = metrics_directory
        os.environ[_ARGUMENTS_VARIABLE] = arguments.model_dump_json()
        _run_uvicorn("fmn.serve.worker:create_worker_app", host, port, workers)


def create_child_app() -> FastAPI:
    """Return the application for the arguments that the parent process left in the environment."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    arguments = ServerArguments.model_validate_json(os.environ[_ARGUMENTS_VARIABLE])
    return _create_process_app(arguments.create_service())


def _exit_with_parent() -> None:
    """Terminate when the parent does: an orphaned worker would keep the port bound."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _create_process_app(service: Service) -> FastAPI:
    configure_logging()
    # By default, a thread that parses a batch holds the GIL for 5 ms while suggestions wait.
    sys.setswitchinterval(0.0005)
    return create_app(service)


def _run_uvicorn(app: FastAPI | str, host: str, port: int, workers: int) -> None:
    uvicorn.run(
        app,
        factory=isinstance(app, str),
        host=host,
        port=port,
        workers=workers,
        log_level="warning",
        # Uvicorn's access log, and its lines about WebSockets, hold the query string.
        access_log=False,
        ws="none",
        headers=[("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")],
        server_header=False,
        timeout_keep_alive=75,  # Exceeds a proxy's, so it never reuses a closed connection.
        timeout_graceful_shutdown=10,
        timeout_worker_healthcheck=60,  # A worker is unresponsive while loading a large release.
    )


def _check_port(host: str, port: int) -> int:
    """Return `port`, or a free port if it is 0. Raise `UserError` if it cannot be bound."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def _print_banner(service: Service, address: str) -> None:
    """Write directly to stderr, so that no logging handler receives the link's credential."""
    console.print(f"Serving release {service.reloader.suggester.release.name}", style="bold")
    console.print(f"  playground  http://{address}/{_build_link_fragment(service)}")
    console.print(f"  API         http://{address}/docs")
    history_store = (
        "Redis" if service.settings.memory.redis_url else service.reloader.output_directory.memory
    )
    console.print(f"  memory      {history_store}")
    console.print(f"  API key     {service.api_key.path or 'from FMN_API_KEY or serve.api_key'}")


def _build_link_fragment(service: Service) -> str:
    """Return the credential for the playground link, in the part that a browser never sends."""
    if service.api_key.path is None:
        return ""  # Whoever configured the key has it.
    if sys.stderr.isatty():
        return f"#{urlencode({'credential': service.api_key.value})}"
    # Logs are kept and shared, so they get only a short-lived token for a user who has no data.
    user = f"playground-{secrets.token_hex(4)}"
    token = service.authenticator.signer.issue_token(TokenRequest(user=user))
    return f"#{urlencode({'credential': token, 'user': user})}"
