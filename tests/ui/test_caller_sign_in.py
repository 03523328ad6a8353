"""Two callers sign in to one connector in a browser, through a TLS proxy in front of two replicas."""

import datetime
import getpass
import re

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.kit.outside import nginx
from tests.kit.stage import unused_port
from tests.kit.team import TOKENS, Member, Team
from tests.ui.browsing import PHONE, phone_faults

ACCOUNT = "return tools.notes.account()"
NGINX = """pid {folder}/nginx.pid; events {{}}
http {{
    access_log {folder}/access.log upstream_only;
    {temp_paths}
    upstream replicas {{ server 127.0.0.1:{ports[0]}; server 127.0.0.1:{ports[1]}; }}
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate {pem}; ssl_certificate_key {pem};
        location /team/connect/ {{ proxy_pass http://replicas/connect/; proxy_set_header Host $http_host; }}
    }}
}}""".replace("access_log", "log_format upstream_only $upstream_addr; access_log")


def self_signed():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).sign(
        key, hashes.SHA256()
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return (certificate.public_bytes(pem) + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)).decode()


def start_proxy(stage, port, ports):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temp_paths = " ".join(f"{kind}_temp_path {stage.folder}/{kind};" for kind in kinds)
    pem = stage.new_file(".pem", self_signed())
    text = NGINX.format(folder=stage.folder, temp_paths=temp_paths, ports=ports, port=port, pem=pem)
    settings = f"daemon off; master_process off; {'user root root;' * (getpass.getuser() == 'root')}"
    stage.listening([nginx(), "-e", "stderr", "-c", stage.new_file(".conf", text), "-g", settings], port)


def test_each_then_acts_as_themselves_on_either_replica(stage, redis, authority, browser):
    port = unused_port()
    public_url = f"https://localhost:{port}/team"
    settings = {"store": redis.url, "storeKey": "k" * 32, "http": {"publicUrl": public_url}}
    with Team(stage, {"notes": authority.entry | {"perCaller": True}}, **settings) as one:
        ports = [one.port, stage.serve_http(one.config).port]
        start_proxy(stage, port, ports)
        members = {name: [Member(each, TOKENS[name]).handshake() for each in ports] for name in TOKENS}
        for name, (here, there) in (("ann", members["ann"]), ("bob", members["bob"][::-1])):
            link = re.search(rf"{public_url}/connect/\w+", here.error(ACCOUNT)["hint"])[0]
            with browser.new_context(ignore_https_errors=True, viewport=PHONE) as context:
                page = context.new_page()
                page.goto(link)
                page.get_by_label("Account").fill(f"{name}@notes")
                page.get_by_role("button", name="Allow").click()
                code = page.locator("#code").inner_text()
                assert page.url.startswith(public_url) and f"let {name} use your account" in page.inner_text("main")
                page.reload()
                assert page.locator("#code").inner_text() == code and phone_faults(page) == []
                cookies = context.cookies()
                context.clear_cookies()
                page.reload()
                assert page.inner_text("h1") == "This page was opened before" and phone_faults(page) == []
                assert code not in page.content()
                context.add_cookies(cookies)
                assert here.error(ACCOUNT)["code"] == "auth_required"
                assert there.search(sign_in=code).startswith("Signed in to notes.")
                page.reload()
                assert page.inner_text("h1") == "You are signed in" and phone_faults(page) == []
        for name in ("ann", "bob"):
            assert [member.value(ACCOUNT) for member in members[name]] == [f"{name}@notes"] * 2
        assert [member.error(ACCOUNT)["code"] for member in members["cy"]] == ["auth_required"] * 2
    began_on, finished_on, *_ = (stage.folder / "access.log").read_text().split()
    assert began_on != finished_on
