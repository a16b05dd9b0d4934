"""ZeroGPU without its GPU: a scheduler on loopback, and as a script, `app.py` under the real `spaces` package.

That package pretends `cuda` in the main process and forks for each call, as on the Hub. Only its three steps that
touch the device are replaced: here, a tensor that was set aside has no values until the fork gives them back.
"""

import json
import runpy
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StandInScheduler(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Routes)
        self.address, self.calls = f"http://127.0.0.1:{self.server_port}", []


class _Routes(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.calls.append(self.path.partition("?")[0])
        body = json.dumps({"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "none", "allowToken": "allowed"}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _start_the_space():
    from spaces.zero import torch as device
    from spaces.zero.torch.patching import cuda_aliases

    set_aside = []

    def pack():
        set_aside.extend(cuda_aliases.items())
        assert set_aside, "nothing was put on cuda before the launch"
        for tensor, _ in set_aside:
            cuda_aliases[tensor] = None
        return 0

    def move(callback):
        for tensor, values in set_aside:
            tensor.data = values

    device.pack, device.init, device.move = pack, lambda uuid: None, move
    sys.path.insert(0, "")
    runpy.run_path("app.py", run_name="__main__")


if __name__ == "__main__":
    _start_the_space()
