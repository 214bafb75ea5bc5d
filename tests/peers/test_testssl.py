"""testssl.sh's verdict on the default settings: `make check-tls`. It stays on loopback."""

import json
import os
import re

from harness import HOST, make_certificate, run, write_file

ACCEPTABLE = {"DEBUG", "OK", "INFO", "LOW"}
# The test certificates are self-signed, last two days and name no revocation service.
ABOUT_THE_TEST_CERTIFICATE = re.compile(
    r"cert_(chain_of_trust|expirationStatus|notAfter|revocation)\b"
)


def test_nothing_above_low(phased, root, folder):
    write_file(root / "index.html", "hello")
    ecdsa, rsa = make_certificate(folder / "ecdsa"), make_certificate(folder / "rsa", rsa=True)
    # With OpenSSL's own defaults, so that a strict system policy hides nothing.
    daemon = phased(*rsa.flags, tls=ecdsa, env={"OPENSSL_CONF": os.devnull})
    report = folder / "report.json"
    result = run(
        *("testssl", "--nodns", "none", "--warnings", "off", "--color", "0", "--quiet"),
        *("--jsonfile", report, f"{HOST}:{daemon.tls_port}"),
        timeout=900,
    )
    print(result.stdout, result.stderr)
    # engine_problem says that the scanner's own OpenSSL lacks the GOST ciphers.
    findings = [f for f in json.loads(report.read_text()) if f["id"] != "engine_problem"]
    by_id = {finding["id"]: finding["finding"] for finding in findings}
    assert by_id["TLS1_2"].startswith("offered") and by_id["TLS1_3"].startswith("offered")
    assert "RC4" in by_id, "the scan did not reach its last test"
    faults = [
        finding
        for finding in findings
        if finding["severity"] not in ACCEPTABLE
        and not ABOUT_THE_TEST_CERTIFICATE.match(finding["id"])
    ]
    assert not faults, json.dumps(faults, indent=1)
