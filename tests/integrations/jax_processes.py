"""Runs a script as the processes of jax.distributed, on loopback and with CPU devices."""

import functools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
from jaxlib import _jax

import infeed

results = {}


def run(script, folder, processes, *arguments):
    """Returns their exit codes, and by case each one's result or error."""
    folder.mkdir()
    env = os.environ | {"JAX_PLATFORMS": "cpu", "ENABLE_ORBAX_PROMETHEUS_TELEMETRY": "false"}
    command = [sys.executable, Path(__file__).with_name(script), folder, str(processes)]
    started = [
        subprocess.Popen([*command, str(index), *arguments], env=env) for index in range(processes)
    ]
    try:
        codes = [process.wait(240) for process in started]
    finally:
        for process in started:
            process.kill()
    each = [json.loads((folder / f"{index}.json").read_text()) for index in range(processes)]
    return codes, {name: [own.get(name) for own in each] for name in each[0]}


def join(devices):
    """Sets this process up with so many devices. Returns the script's own arguments."""
    folder, processes, index, *arguments = sys.argv[1:]
    port = Path(folder, "port")
    if index == "0":
        with socket.create_server(("127.0.0.1", 0)) as server:
            infeed.write_file(port, b"%d" % server.getsockname()[1])
    while not port.exists():
        time.sleep(0.05)
    address = f"127.0.0.1:{port.read_text()}"
    jax.config.update("jax_num_cpu_devices", devices)
    # Gloo would listen on the host name's address, and JAX has no option for that.
    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
    )
    jax.distributed.initialize(
        address,
        int(processes),
        int(index),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    return arguments


def die_together():
    """SIGKILL, once all are here. One that was left in a collective would wait for a timeout."""
    folder, processes, index = sys.argv[1:4]
    Path(folder, f"{index}.done").touch()
    while len(list(Path(folder).glob("*.done"))) < int(processes):
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGKILL)


def case(function):
    """Runs it at once, and records its result or error."""
    try:
        results[function.__name__] = function()
    except infeed.Error as error:
        results[function.__name__] = str(error)
    infeed.write_file(f"{sys.argv[1]}/{sys.argv[3]}.json", json.dumps(results).encode())
