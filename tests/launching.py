"""Runs Python's command lines, `-c CODE`, `-m MODULE` or a script, in other processes.

Importing torch and transformers takes longer than most tests, so these processes are forked from one that has imported
the libraries and nothing of ours. A test of how a program starts needs a new interpreter, and uses `subprocess`.
"""

import atexit
import gc
import multiprocessing
import os
import runpy
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import wait
from pathlib import Path

import torch

_LIBRARIES = ["transformers.pipelines", "peft", "timm", "scipy.stats", "sklearn.linear_model", "matplotlib.figure"]
_PATIENCE_SECONDS = 600

if sys.platform == "linux" and not torch.cuda.is_available():  # CUDA does not survive a fork
    PROCESSES = multiprocessing.get_context("forkserver")
    PROCESSES.set_forkserver_preload(_LIBRARIES)
else:
    PROCESSES = multiprocessing.get_context("spawn")


@contextmanager
def started(*arguments, cwd=".", **variables):
    """Gives the running process and the folder with its files `stdout` and `stderr`. It is killed afterwards."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with tempfile.TemporaryDirectory() as output:
        call = [list(map(str, arguments)), Path(cwd).resolve(), environment, Path(output)]
        (process := PROCESSES.Process(target=_be_python, args=call)).start()
        try:
            yield process, Path(output)
        finally:
            process.kill()
            process.join()


def run_python(*arguments, **options):
    """Gives the stdout of a command line that must succeed."""
    with started(*arguments, **options) as job:
        return _finish([job])


def in_two_processes(arguments, cache):
    """Starts them with the variables that torchrun would set, and gives their stdout."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": probe.getsockname()[1]}
    group |= {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "ACCELERATE_USE_CPU": 1, "OMP_NUM_THREADS": 1}
    group |= {"ARTEMIS_HF_CACHE": cache}
    with ExitStack() as stack:
        return _finish([stack.enter_context(started(*arguments, **group, RANK=n, LOCAL_RANK=n)) for n in (0, 1)])


def under_torchrun(arguments, cache):
    """Two new interpreters, as users launch them."""
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", *map(str, arguments)]
    environment = os.environ | {"ACCELERATE_USE_CPU": "1", "ARTEMIS_HF_CACHE": str(cache)}
    done = subprocess.run(launch, env=environment, capture_output=True, text=True, timeout=_PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr


def _finish(jobs):
    """Fails with the first process that does, since the others would wait for it."""
    running = {process.sentinel: (process, output) for process, output in jobs}
    while running:
        ended = wait(running, _PATIENCE_SECONDS)
        process, output = running.pop((ended or list(running))[0])
        if ended:
            process.join()
        assert process.exitcode == 0, (output / "stderr").read_text(errors="replace")
    return "".join((output / "stdout").read_text() for _, output in jobs)


def _be_python(arguments, cwd, environment, output):
    gc.freeze()  # or the collector's first round would copy all of the libraries' memory
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        with (output / name).open("wb") as file:
            os.dup2(file.fileno(), descriptor)
    assert "artemis_hf" not in sys.modules
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    try:
        match arguments:
            case ["-c", code, *rest]:
                sys.argv = ["-c", *rest]
                exec(code, {"__name__": "__main__"})
            case ["-m", module, *rest]:
                sys.argv = [module, *rest]
                runpy.run_module(module, run_name="__main__", alter_sys=True)
            case [script, *_]:
                sys.argv = arguments
                runpy.run_path(script, run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # a forked process skips them
