"""The service behind a real nginx that is configured with nothing but `proxy_pass`."""

import grp
import os
import shutil
import subprocess

import httpx
import pytest

from tests.support.http_client import build_bearer_header, is_healthy, post_event, run_server
from tests.support.redis_server import find_free_port, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not on PATH")
NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location /suggest/ {{ proxy_pass {upstream}/; }}
    }}
}}
"""


@pytest.fixture
def proxy(output_directory, tmp_path):
    """A client, without a credential, of nginx in front of a service with default settings."""
    with run_server(output_directory, api_key=None) as (_, upstream):
        port, config_path = find_free_port(), tmp_path / "nginx.conf"
        # Under root, conda-forge's build defaults to a group that Debian lacks.
        user = f"user root {grp.getgrgid(0).gr_name};\n" if os.geteuid() == 0 else ""
        config_path.write_text(user + NGINX_CONFIG.format(port=port, upstream=upstream.base_url))
        with (
            httpx.Client(base_url=f"http://127.0.0.1:{port}/suggest", trust_env=False) as client,
            subprocess.Popen(["nginx", "-p", tmp_path, "-c", config_path, "-e", "stderr"]) as nginx,
        ):
            try:
                wait_until(lambda: nginx.poll() is not None or is_healthy(client))
                yield client
            finally:
                nginx.terminate()


def test_proxy_exposes_no_history_and_any_id_can_be_erased_through_it(proxy, output_directory):
    for method in ("GET", "DELETE"):
        assert proxy.request(method, "/v1/users/alice").status_code == 401
    assert proxy.get("/v1/complete?user=alice").status_code == 401
    assert post_event(proxy, "apple", "alice").status_code == 401

    proxy.headers.update(
        build_bearer_header((output_directory.root / "api_key").read_text().strip())
    )
    ids = [
        {name: raw_id}
        for name in ("user", "anonymous_id", "session_id")
        for raw_id in ("ab//cd==", "ab/cd==", "..", "a+b %2F&#?", "安/")
    ]
    for selector in ids:
        post_event(proxy, "apple", **{"user": None} | selector).raise_for_status()
    for selector in ids:
        assert len(proxy.get("/v1/users", params=selector).json()["events"]) == 1, selector
        assert proxy.delete("/v1/users", params=selector).status_code == 204
        assert proxy.get("/v1/users", params=selector).json()["events"] == []
