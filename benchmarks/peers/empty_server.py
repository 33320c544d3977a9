"""gbdtlr's own HTTP server with a handler that takes the body and answers a constant: the ceiling."""

import sys

from gbdtlr.serving.app import read_body, reply
from gbdtlr.serving.served import JSON
from gbdtlr.serving.server import bind, run_workers


class Empty:
    async def __call__(self, scope, receive, send):
        await read_body(receive)
        await reply(send, 200, [JSON], b'{"probabilities":[0.5]}')

    def close(self):
        pass


if __name__ == "__main__":
    run_workers(Empty, bind("127.0.0.1", int(sys.argv[1])), workers=1, timeout=30)
