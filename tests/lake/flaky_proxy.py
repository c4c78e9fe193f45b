"""A proxy on loopback that answers some requests with a 503, and drops the connection of others."""

import contextlib
import http.client
import itertools
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


@contextlib.contextmanager
def flaky_proxy(server, every):
    """Gives its address, and its count of faults by kind and client."""
    numbers, faults = itertools.count(1), Counter()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def forward(self):
            body, number = self.read_body(), next(numbers)
            client = "Spark" if "Hadoop" in self.headers.get("User-Agent", "") else "pyarrow"
            if number % (2 * every) == 0:
                faults["dropped", client] += 1
                self.close_connection = True
            elif number % every == 0:
                faults["503", client] += 1
                self.reply(503, [("Content-Length", len(SLOW_DOWN))], SLOW_DOWN)
            else:
                with contextlib.closing(http.client.HTTPConnection(server)) as upstream:
                    upstream.request(self.command, self.path, body, dict(self.headers))
                    answer = upstream.getresponse()
                    content = answer.read()
                headers = {k: v for k, v in answer.getheaders() if k != "Transfer-Encoding"}
                self.reply(
                    answer.status, ({"Content-Length": len(content)} | headers).items(), content
                )

        def read_body(self):
            if self.headers.get("Transfer-Encoding") != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = b""
            while size := int(line := self.rfile.readline(), 16):
                body += line + self.rfile.read(size + 2)
            return body + line + self.rfile.readline()

        def reply(self, status, headers, content):
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}", faults
        proxy.shutdown()
