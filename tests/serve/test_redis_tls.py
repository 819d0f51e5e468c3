"""TLS connections from the service to Redis."""

import subprocess

from tests.support.http_client import post_event
from tests.support.redis_server import RedisServer, find_free_port


def test_rediss_url_verifies_the_host_name(start_client, tmp_path, caplog):
    certificate, key, port = tmp_path / "certificate.pem", tmp_path / "key.pem", find_free_port()
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    options = ["--tls-port", str(port), "--tls-auth-clients", "no"]
    options += ["--tls-cert-file", certificate, "--tls-key-file", key]
    with RedisServer(tmp_path, *options) as server:
        for host, expected_status in [("localhost", 503), ("127.0.0.1", 200)]:
            url = f"rediss://:{server.password}@{host}:{port}/0?ssl_ca_certs={certificate}"
            client = start_client(f"memory.url={url}", "memory.timeout_ms=10000")
            assert post_event(client, "apple").status_code == expected_status
    assert "Hostname mismatch" in caplog.text
