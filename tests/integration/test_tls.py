"""TLS: versions, ciphers, certificates, resumption, and what a bad file is told."""

import base64
import os
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from fetchers import let_changes_show
from harness import (
    HOST,
    PHASED,
    Certificate,
    Connection,
    Process,
    run,
    tls_client,
    wait_until,
    write_file,
)

TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
both_versions = pytest.mark.parametrize("version", [TLS_1_2, TLS_1_3], ids=["1.2", "1.3"])
PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER
PKCS8, TRADITIONAL = (
    serialization.PrivateFormat.PKCS8,
    serialization.PrivateFormat.TraditionalOpenSSL,
)
NOW = datetime.now(UTC).replace(microsecond=0)
RSA_KEY = rsa.generate_private_key(65537, 2048)


@dataclass
class Issued:
    certificate: x509.Certificate
    key: object

    @property
    def der(self):
        return self.certificate.public_bytes(DER)

    @property
    def pem(self):
        return self.certificate.public_bytes(PEM)

    def key_pem(self, form=PKCS8, passphrase=None):
        encryption = serialization.NoEncryption()
        if passphrase:
            encryption = serialization.BestAvailableEncryption(passphrase)
        return self.key.private_bytes(PEM, form, encryption)

    def save(self, folder, name, chain=b""):
        return save(folder, name, self.pem + chain, self.key_pem())


def save(folder, name, cert, key):
    return Certificate(
        write_file(folder / f"{name}.crt", cert), write_file(folder / f"{name}.key", key)
    )


def issue(subject, *names, key=None, issuer=None, days=30):
    """Without names, the result may issue others."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, subject)])
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else name,
        name,
        key.public_key(),
        x509.random_serial_number(),
        NOW - timedelta(days=9),
        NOW + timedelta(days=days),
    ).add_extension(x509.BasicConstraints(not names, None), critical=True)
    if names:
        builder = builder.add_extension(
            x509.SubjectAlternativeName(map(x509.DNSName, names)), False
        )
    return Issued(builder.sign(issuer.key if issuer else key, hashes.SHA256()), key)


CA = issue("authority")
SITES = {
    "first": issue("first", "first.test"),
    "first-rsa": issue("first-rsa", "first.test", key=RSA_KEY),
    "wild": issue("ignored.test", "*.wild.test", "Bare.Test"),
    "exact": issue("exact", "exact.wild.test", "first.test", key=RSA_KEY),
    "common": issue("common.test"),
    "edwards": issue("e", "edwards.test", key=ed25519.Ed25519PrivateKey.generate(), issuer=CA),
}


def certificate_flags(folder, issued):
    return [flag for name in issued for flag in issued[name].save(folder, name).flags]


def start(launcher, *flags, **options):
    write_file(launcher.root / "a.txt", "hello")
    return launcher("--listen-tls", f"{HOST}:0", *flags, **options)


@pytest.fixture(scope="module")
def daemon(module_phased):
    """With OpenSSL's own defaults, so that each refusal is ours and not the system policy's."""
    flags = certificate_flags(module_phased.folder, SITES)
    return start(module_phased, "--workers", 3, *flags, env={"OPENSSL_CONF": os.devnull})


def client_for(version, ciphers=None, alpn=()):
    context = tls_client(alpn=alpn)
    context.minimum_version = context.maximum_version = version
    if ciphers:
        context.set_ciphers(ciphers)
    return context


def served(daemon, name, context=None):
    with Connection(daemon.tls_port, context or tls_client(), name) as connection:
        return connection.socket.getpeercert(binary_form=True)


def s_client(daemon, *flags, **options):
    address = f"{HOST}:{daemon.tls_port}"
    return run("openssl", "s_client", "-connect", address, *flags, **{"input": "", **options})


@pytest.mark.parametrize(
    ("flags", "updates_key"),
    [(["-tls1_2"], False), (["-maxfraglen", "512"], False), (["-tls1_3"], True)],
    ids=["full records", "small records", "key update"],
)
def test_a_download_is_whole_however_openssl_splits_it(
    phased, root, certificate, flags, updates_key
):
    """Full records are sent from OpenSSL's own buffer, which it must not have used again."""
    content = os.urandom(300_000).hex()
    write_file(root / "large", content)
    address = f"{HOST}:{phased(tls=certificate).tls_port}"
    command = ["openssl", "s_client", "-brief", "-connect", address, *flags]
    with Process(command, stdin=subprocess.PIPE) as client:
        client.wait_for_log("CONNECTION ESTABLISHED")
        if updates_key:
            print("K", file=client.process.stdin, flush=True)
            client.wait_for_log("KEYUPDATE")
        print("GET /large HTTP/1.0\r\n\r", file=client.process.stdin, flush=True)
        client.wait()
        client.process.stdin.close()
    assert content in client.log


@both_versions
def test_aes_128_gcm_is_preferred(daemon, version):
    with Connection(daemon.tls_port, client_for(version)) as connection:
        assert connection.get("/a.txt").body == b"hello"
        expected = {TLS_1_2: "ECDHE-ECDSA-AES128-GCM-SHA256", TLS_1_3: "TLS_AES_128_GCM_SHA256"}
        assert connection.socket.cipher()[0] == expected[version]


@pytest.mark.parametrize(
    ("flags", "alert"),
    [
        (["-tls1_1", "-cipher", "ALL:@SECLEVEL=0"], "protocol version"),
        (["-tls1_2", "-cipher", "ALL:!AESGCM:!CHACHA20"], "handshake failure"),
        (["-tls1_2", "-cipher", "kRSA:kDHE"], "handshake failure"),
        (["-tls1_3", "-groups", "ffdhe2048:ffdhe8192"], "handshake failure"),
        (["-alpn", "imap"], "no application protocol"),
    ],
)
def test_what_is_old_or_costly_is_refused_with_an_alert(daemon, flags, alert):
    assert f"alert {alert}" in s_client(daemon, *flags).stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["-tls1_2", "-cipher", "CHACHA20"],
        ["-tls1_3", "-ciphersuites", "TLS_CHACHA20_POLY1305_SHA256"],
        ["-tls1_3", "-groups", "ffdhe2048:P-256"],  # needs a second hello
    ],
)
def test_other_modern_choices_work(daemon, flags):
    result = s_client(daemon, "-quiet", *flags, input="GET /a.txt HTTP/1.0\r\n\r\n")
    assert (result.returncode, result.stdout[-5:]) == (0, "hello"), result.stderr


def test_renegotiation_is_refused(daemon):
    assert "no renegotiation" in s_client(daemon, "-tls1_2", input="R\n").stderr


@pytest.mark.parametrize(
    ("offered", "chosen"), [(["http/1.1", "h2"], "h2"), (["x", "http/1.1"], "http/1.1"), ([], None)]
)
def test_alpn(daemon, offered, chosen):
    with Connection(daemon.tls_port, tls_client(alpn=offered)) as connection:
        assert connection.socket.selected_alpn_protocol() == chosen


@both_versions
def test_sni_chooses_by_the_names_in_the_certificates(daemon, version):
    expected = {
        "first.test": "first",
        "a.wild.test": "wild",
        "B.WILD.test.": "wild",
        "bare.test": "wild",
        "exact.wild.test": "exact",
        "common.test": "common",
        "edwards.test": "edwards",
        "a.b.wild.test": "first",
        "wild.test": "first",
        "ignored.test": "first",
        HOST: "first",  # an address sends no name
    }
    labels = {issued.der: label for label, issued in SITES.items()}
    context = client_for(version)
    assert {name: labels[served(daemon, name, context)] for name in expected} == expected


@pytest.mark.parametrize("name", ["first.test", "unknown.test"])
def test_one_name_has_both_ecdsa_and_rsa(daemon, name):
    assert served(daemon, name, client_for(TLS_1_2, "aRSA")) == SITES["first-rsa"].der
    result = s_client(daemon, "-tls1_3", "-servername", name, "-sigalgs", "RSA-PSS+SHA256")
    assert SITES["first-rsa"].pem.decode() in result.stdout


def test_many_certificates_each_with_its_chain(phased, folder):
    middles = [issue(f"middle {n}", issuer=CA) for n in range(2)]
    config = ""
    for n in range(300):
        middle = middles[n // 7 % 2]
        pair = issue("site", f"{n}.test", issuer=middle).save(folder, n, middle.pem)
        config += f"tls-cert = {pair.cert}\ntls-key = {pair.key}\n"
    daemon = start(phased, config=config)
    trusting = tls_client(CA.save(folder, "authority"))
    for n in (0, 6, 7, 8, 14, 299):
        with Connection(daemon.tls_port, trusting, f"{n}.test") as connection:
            assert connection.get("/a.txt").status == 200


def visit(daemon, context, session=None, name="first.test"):
    """Returns whether the session was resumed, and the one to use next."""
    plain = socket.create_connection((HOST, daemon.tls_port))
    with context.wrap_socket(plain, server_hostname=name, session=session) as secure:
        secure.sendall(b"GET /a.txt HTTP/1.0\r\n\r\n")
        while secure.recv(4096):
            pass
        return secure.session_reused, secure.session


@both_versions
def test_a_session_resumes_on_any_worker(daemon, version):
    def resumed_by_worker():
        rows = daemon.metrics().select("phased_tls_handshakes_total", result="resumed")
        return [value for _, value in rows]

    context = client_for(version)
    before = resumed_by_worker()
    _, session = visit(daemon, context)

    def all_have_resumed():
        idle.enter_context(daemon.connect())  # an even load would keep one worker accepting
        assert visit(daemon, context, session)[0]
        return all(now > then for now, then in zip(resumed_by_worker(), before, strict=True))

    assert len(before) == 3
    with ExitStack() as idle:
        wait_until(all_have_resumed)


def test_each_tls_1_3_connection_gets_a_fresh_ticket(daemon):
    context = client_for(TLS_1_3)
    _, first = visit(daemon, context)
    resumed, second = visit(daemon, context, first)
    assert resumed and second.id != first.id
    assert visit(daemon, context, second)[0]


@both_versions
def test_a_session_does_not_resume_under_another_name(daemon, version):
    context = client_for(version)
    _, session = visit(daemon, context)
    assert not visit(daemon, context, session, "bare.test")[0]


def test_a_reload_renews_the_certificate_and_keeps_sessions(phased, folder):
    flags = issue("old", "first.test").save(folder, "site").flags
    daemon = start(phased, *flags)
    contexts = [client_for(TLS_1_2), client_for(TLS_1_3)]
    sessions = {context: visit(daemon, context)[1] for context in contexts}
    renewed = issue("new", "first.test", days=90)
    renewed.save(folder, "site")
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: served(daemon, "first.test") == renewed.der)
    assert all(visit(daemon, *pair)[0] for pair in sessions.items())
    stranger = start(phased, *flags)
    assert not any(visit(stranger, *pair)[0] for pair in sessions.items())


def test_renewed_files_are_picked_up_once_the_pair_matches(phased, folder):
    """The other pair is caught halfway through its renewal, and must not hold this one up."""
    old = {name: issue("old", f"{name}.test") for name in ("first", "other")}
    new = {name: issue("new", f"{name}.test", days=90) for name in old}
    daemon = start(phased, "--workers", 2, *certificate_flags(folder, old))
    context = client_for(TLS_1_3)
    session = visit(daemon, context)[1]
    with daemon.connect(tls=True) as connection:
        write_file(folder / "other.crt", new["other"].pem)
        renewed = new["first"].save(folder / "2", "first")
        for path in (renewed.cert, renewed.key):  # as certbot swaps its links
            (folder / "link").symlink_to(path)
            (folder / "link").rename(folder / path.name)
        wait_until(lambda: served(daemon, "first.test") == new["first"].der)
        assert connection.get("/a.txt").status == 200
    assert visit(daemon, context, session)[0]
    daemon.wait_for_log("old certificate stays in use: .*other.key does not match")
    assert served(daemon, "other.test") == old["other"].der

    write_file(folder / "other.key", new["other"].key_pem())
    wait_until(lambda: served(daemon, "other.test") == new["other"].der)
    expiries = daemon.metrics().select("phased_tls_certificate_expiry_timestamp_seconds")
    assert [value for _, value in expiries] == [(NOW + timedelta(days=90)).timestamp()] * 2
    assert daemon.log.count("stays in use") == 1 and "reloaded" not in daemon.log


def test_an_expired_certificate_is_served_with_a_warning(phased, folder):
    pair = issue("old", "old.test", days=-1).save(folder, "old")
    daemon = start(phased, *pair.flags)
    daemon.wait_for_log(f"{pair.cert} has expired")
    expiry = daemon.metrics().sum("phased_tls_certificate_expiry_timestamp_seconds")
    assert expiry == (NOW - timedelta(days=1)).timestamp()
    assert daemon.get("/a.txt", tls=True).status == 200


class HandFed:
    """A TLS client whose ciphertext the test sends as it likes."""

    def __init__(self, daemon, version, piece=1 << 20):
        self.connection, self.piece = Connection(daemon.tls_port), piece
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = client_for(version).wrap_bio(self.incoming, self.outgoing)
        self.pump(self.tls.do_handshake)

    def pump(self, step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                while data := self.outgoing.read(self.piece):
                    self.connection.send(data)
                data = self.connection.socket.recv(65536)
                assert data, "closed without close_notify"
                self.incoming.write(data)

    def read_to_end(self):
        received = b""
        try:
            while piece := self.pump(self.tls.read):
                received += piece
        except ssl.SSLZeroReturnError:
            pass
        self.connection.close()
        return received


@both_versions
def test_records_may_arrive_a_byte_at_a_time(daemon, version):
    client = HandFed(daemon, version, piece=1)
    client.tls.write(b"GET /a.txt HTTP/1.0\r\n\r\n")
    assert client.read_to_end().endswith(b"\r\n\r\nhello")


def test_a_request_followed_by_close_notify_is_answered(module_phased, daemon):
    write_file(module_phased.root / "long.txt", "x" * 600_000)
    let_changes_show()
    client = HandFed(daemon, TLS_1_3)
    client.tls.write(b"GET /long.txt HTTP/1.1\r\nHost: h\r\n\r\n")
    with pytest.raises(ssl.SSLWantReadError):
        client.tls.unwrap()
    assert client.read_to_end().endswith(b"\n" + b"x" * 600_000)


def test_a_damaged_record_ends_only_its_connection(daemon):
    with daemon.connect(tls=True) as other:
        client = HandFed(daemon, TLS_1_3)
        client.tls.write(b"GET /a.txt HTTP/1.0\r\n\r\n")
        data = client.outgoing.read()
        client.connection.send(data[:-1] + bytes([data[-1] ^ 1]))
        with pytest.raises(ssl.SSLError, match="BAD_RECORD_MAC"):
            client.read_to_end()
        assert other.get("/a.txt").body == b"hello"


def test_plain_http_on_the_tls_port_is_told_so(daemon):
    with Connection(daemon.tls_port) as connection:
        response = connection.get("/a.txt")
    assert response.status == 400 and "HTTPS" in response.text


def test_handshakes_are_counted_named_and_timed_out(phased, certificate):
    daemon = start(phased, *certificate.flags, "--header-timeout", "1s")
    daemon.get("/a.txt", tls=True)
    with Connection(daemon.tls_port) as connection:
        connection.send(b"\x16\x03\x01\x02\x00\x01")
        connection.read_to_end()
    wait_until(lambda: daemon.metrics().sum("phased_tls_handshakes_total", result="failed") == 1)
    assert daemon.metrics().sum("phased_tls_handshakes_total", result="full") == 1
    wait_until(lambda: '"tls handshake"' in daemon.metrics().text)


GOOD = issue("good", "good.test", issuer=CA)
EC_PARAMETERS = b"-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
SAVED_AS = {
    "crlf": lambda pem: pem.replace(b"\n", b"\r\n"),
    "cr": lambda pem: pem.replace(b"\n", b"\r"),
    "bom": lambda pem: b"\xef\xbb\xbf" + pem,
    "indented": lambda pem: b"  " + pem.replace(b"\n", b" \n\t"),
    "indented-bom": lambda pem: b"  \xef\xbb\xbf" + pem.replace(b"\n", b"\n  "),
    "blank-lines": lambda pem: pem.replace(b"\n", b"\n\n"),
    "unended": lambda pem: pem.rstrip(),
    "unended-bom": lambda pem: b"\xef\xbb\xbf" + pem.rstrip(),
    "commented-out": lambda pem: b"#" + CA.pem.replace(b"\n", b"\n#") + b"\n" + pem,
    "described": lambda pem: run(
        "openssl", "storeutl", "-text", "/dev/stdin", input=pem.decode()
    ).stdout.encode(),
    "commented": lambda pem: b"subject=CN = good\n" + pem + b"the end",
}


def test_pem_as_people_save_it(phased, folder):
    middle = issue("middle", issuer=CA)
    flags = []
    for name, mangle in SAVED_AS.items():
        leaf = issue(name, f"{name}.test", issuer=middle)
        chain = mangle(leaf.pem).removesuffix(b"the end") + mangle(middle.pem)
        flags += save(folder, name, chain, mangle(leaf.key_pem()).rstrip()).flags
    both = EC_PARAMETERS + GOOD.key_pem(TRADITIONAL) + GOOD.pem
    flags += save(folder, "both", both, both).flags
    old = issue("old", "pkcs1.test", key=RSA_KEY, issuer=CA)
    flags += save(folder, "pkcs1", old.pem, old.key_pem(TRADITIONAL)).flags
    daemon = start(phased, *flags)
    trusting = tls_client(CA.save(folder, "authority"))
    for name in [*SAVED_AS, "good", "pkcs1"]:
        with Connection(daemon.tls_port, trusting, f"{name}.test") as connection:
            assert connection.get("/a.txt").status == 200


WEAK = issue("weak", "weak.test", key=rsa.generate_private_key(65537, 1024))
BAD_FILES = {
    "bad.key does not match the certificate /": (GOOD.pem, CA.key_pem()),
    "bad.key does not match": (GOOD.pem, WEAK.key_pem()),
    "bad.key matches certificate number 2": (CA.pem + GOOD.pem, GOOD.key_pem()),
    "bad.key is encrypted": (GOOD.pem, GOOD.key_pem(PKCS8, b"secret")),
    "bad.key is encrypted: remove": (GOOD.pem, GOOD.key_pem(TRADITIONAL, b"secret")),
    "bad.key holds no private key, only a certificate": (GOOD.pem, GOOD.pem),
    "bad.key is damaged": (GOOD.pem, GOOD.pem.replace(b"CERTIFICATE", b"PRIVATE KEY")),
    "bad.key is empty": (GOOD.pem, b"\n"),
    "bad.key: ee key too small": (WEAK.pem, WEAK.key_pem()),
    "bad.crt holds no certificate, only a private key": (GOOD.key_pem(), GOOD.pem),
    "bad.crt is damaged": (GOOD.pem + CA.pem[:200], GOOD.key_pem()),
    "bad.crt is damaged: certificate number 1": (
        b"-----BEGIN CERTIFICATE-----\n%b-----END CERTIFICATE-----\n"
        % base64.encodebytes(GOOD.der + CA.der),
        GOOD.key_pem(),
    ),
    "ends a block that is empty": (
        GOOD.pem + b"-----BEGIN CERTIFICATE-----\n\n-----END CERTIFICATE-----\n",
        GOOD.key_pem(),
    ),
    "bad.crt is not in PEM format": (GOOD.der, GOOD.key_pem()),
    "bad.crt is in UTF-16": (GOOD.pem.decode().encode("utf-16"), GOOD.key_pem()),
    "bad.crt: File too large": (GOOD.pem + bytes(1 << 20), GOOD.key_pem()),
}


def check(*flags):
    result = run(PHASED, "--check", "--listen-tls", f"{HOST}:0", *flags, input="")
    assert result.returncode == 2, result.stderr
    return result.stderr


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(folder, certificate, message):
    assert message in check(*certificate.flags, *save(folder, "bad", *BAD_FILES[message]).flags)


BEGIN, END = b"-----BEGIN CERTIFICATE-----", b"-----END CERTIFICATE-----"
LOST_INTERMEDIATES = {
    "der": (CA.der, "binary data"),
    "label": (b"Intermediate: " + CA.pem, "other text before"),
    "four dashes": (CA.pem[1:], "not a proper BEGIN line"),
    "cut short": (CA.pem.replace(BEGIN, BEGIN[:-2]), "not a proper BEGIN line"),
    "typographic": (CA.pem.replace(b"-----", "\u2014\u2013".encode()), "not a proper BEGIN line"),
    "one line": (CA.pem.replace(b"\n", b" "), "neither a certificate nor a key"),
    "misspelt": (CA.pem.replace(b"CERTIFICATE", b"CERTIFICAT"), "neither a certificate"),
    "pkcs7": (CA.pem.replace(b"CERTIFICATE", b"PKCS7"), "neither a certificate"),
    "bare": (CA.pem.replace(BEGIN + b"\n", b"").replace(END, b""), "no proper BEGIN line"),
    "unfinished": (CA.pem.replace(END, b""), "no END line"),
}


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("case", LOST_INTERMEDIATES)
def test_an_intermediate_that_would_be_lost_is_refused_by_line(folder, case, newline):
    intermediate, cause = LOST_INTERMEDIATES[case]
    chain = GOOD.pem.replace(b"\n", newline) + intermediate
    message = check(*save(folder, "bad", chain, GOOD.key_pem()).flags)
    assert f"bad.crt is damaged: line {len(GOOD.pem.splitlines()) + 1} " in message
    assert cause in message


def policy(folder, *lines):
    head = ["openssl_conf = a", "[a]", "ssl_conf = b", "[b]", "system_default = c", "[c]"]
    return {"OPENSSL_CONF": str(write_file(folder / "openssl.cnf", "\n".join([*head, *lines, ""])))}


@pytest.mark.parametrize(
    ("lines", "ciphers"),
    [
        (
            ["CipherString = ALL:!AES128", "Ciphersuites = TLS_CHACHA20_POLY1305_SHA256"],
            ["ECDHE-ECDSA-AES256-GCM-SHA384", "TLS_CHACHA20_POLY1305_SHA256"],
        ),
        (["CipherString = AES256-SHA"], [None, "TLS_AES_128_GCM_SHA256"]),
        (["Ciphersuites = TLS_AES_128_CCM_SHA256"], ["ECDHE-ECDSA-AES128-GCM-SHA256", None]),
    ],
)
def test_a_stricter_system_policy_narrows_the_ciphers(phased, folder, certificate, lines, ciphers):
    daemon = start(phased, *certificate.flags, env=policy(folder, *lines))

    def chosen(context):
        try:
            with Connection(daemon.tls_port, context) as connection:
                return connection.socket.cipher()[0]
        except ssl.SSLError:
            return None

    assert [chosen(client_for(TLS_1_2)), chosen(client_for(TLS_1_3))] == ciphers
    assert chosen(tls_client()) == (ciphers[1] or ciphers[0])


def test_a_policy_that_leaves_no_cipher_is_named(folder, certificate):
    env = policy(folder, "CipherString = AES256-SHA", "MaxProtocol = TLSv1.2")
    assert (
        "openssl.cnf allows no cipher" in run(PHASED, "--check", *certificate.flags, env=env).stderr
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing", "No such file"), ("folder", "Is a directory"), ("fifo", "not a regular file")],
)
def test_an_unreadable_key_is_named(folder, certificate, name, cause):
    (folder / "folder").mkdir()
    os.mkfifo(folder / "fifo")
    stderr = check("--tls-cert", certificate.cert, "--tls-key", folder / name)
    assert f"{folder / name}: {cause}" in stderr
