import os
import subprocess
import sys


def in_two_processes(arguments, cache):
    """Runs a script or `-m MODULE`, and gives its stdout."""
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    environment = os.environ | {"ACCELERATE_USE_CPU": "1", "ARTEMIS_HF_CACHE": str(cache)}
    done = subprocess.run([*launch, *map(str, arguments)], env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout
