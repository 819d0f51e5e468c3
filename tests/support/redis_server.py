"""A real Redis on loopback, for the tests of the history store and the service."""

import shutil
import signal
import socket
import subprocess
import time

import redis


def find_free_port():
    """Return a loopback port that is currently unused."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    """Poll `condition` and return its first true value, or fail after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within {seconds} s"
        time.sleep(0.05)
    return value


class RedisServer:
    """A Redis without automatic persistence: a restart loses every write since the last SAVE."""

    password = "a-password-for-tests"

    def __init__(self, data_directory, *options):
        assert shutil.which("redis-server"), "redis-server is missing: `make test` installs it."
        self.port = find_free_port()
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self._command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port)]
        self._command += [
            "--dir",
            str(data_directory),
            "--save",
            "",
            "--requirepass",
            self.password,
        ]
        self._command += options

    def start(self):
        """Start the server, and wait until it responds."""
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self._is_ready)

    def kill(self):
        """Kill the server with SIGKILL."""
        self._process.kill()
        self._process.wait()

    def suspend(self):
        """Suspend the server, so that its clients time out."""
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        """Resume a suspended server."""
        self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()

    def _is_ready(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
