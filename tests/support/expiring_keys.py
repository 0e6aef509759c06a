"""A mock of S3 that accepts only the dummy keys that it has issued, until they expire."""

import datetime
import re
import time

from faulty_server import Fault

EXPIRED = Fault(400, b"<Error><Code>ExpiredToken</Code></Error>")


class Issuer:
    def __init__(self, server, seconds):
        self.seconds = seconds
        self.expiries = {}
        self.used = []  # The key of each request that was accepted.
        self.refused = 0
        server.decide = self.check

    def issue(self):
        """The id, the secret, the token and the expiry."""
        key = f"KEY{len(self.expiries)}"
        self.expiries[key] = expiry = time.time() + self.seconds
        when = datetime.datetime.fromtimestamp(expiry, datetime.UTC)
        return key, f"secret-of-{key}", f"token-of-{key}", when

    def expired(self):
        return sum(expiry < time.time() for expiry in list(self.expiries.values()))

    def check(self, request):
        found = re.search(r"Credential=(\w+)/", request.headers.get("authorization", ""))
        key = found and found[1]
        if key not in self.expiries or request.headers["x-amz-security-token"] != f"token-of-{key}":
            return Fault(403)
        if time.time() > self.expiries[key]:
            self.refused += 1
            # A busy machine may take longer than that over a request.
            self.seconds = max(self.seconds, min(2 * self.seconds, 4))
            return EXPIRED
        self.used.append(key)
        return None


def read_through_three_expiries(issuer, batches, expected):
    """Takes from one endless pass until the third keys have expired, and a fourth have served."""
    for count, batch in enumerate(batches):
        assert batch["value"] == expected, count
        if issuer.expired() >= 3 and int(issuer.used[-1].removeprefix("KEY")) >= 3:
            return
        time.sleep(0.01)
    raise AssertionError("The pass has ended.")
