"""Serves FOLDER/recognizer.onnx on loopback from gunicorn's workers, and prints the answers to three requests."""

import http.client
import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort

sessions = []


def application(request, respond):
    if not sessions:
        options, arena = ort.SessionOptions(), {"arena_extend_strategy": "kSameAsRequested"}
        options.enable_cpu_mem_arena, options.inter_op_num_threads = False, 1
        sessions.append(ort.InferenceSession("recognizer.onnx", options, ["CPUExecutionProvider"], [arena]))
    pixels = np.random.default_rng(int(request["QUERY_STRING"])).normal(size=(1, 3, 112, 112)).astype(np.float32)
    respond("200 OK", [])
    return [json.dumps(sessions[0].run(None, {"input.1": pixels})[0].tolist()).encode()]


def ask(address, seed):
    connection = http.client.HTTPConnection(*address, timeout=300)
    connection.request("GET", f"/?{seed}")
    return json.load(connection.getresponse())


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--bind", f"fd://{listener.fileno()}", "--workers=2", "--timeout=300", "--no-control-socket"]
        command = [sys.executable, "-m", "gunicorn", *options, "--preload", "--pythonpath", Path(__file__).parent]
        server = subprocess.Popen([*command, "use_gunicorn:application"], cwd=sys.argv[1], pass_fds=[listener.fileno()])
        try:
            print(json.dumps({"embeddings": [ask(listener.getsockname(), seed) for seed in range(3)]}))
        finally:
            server.terminate()
            server.wait()
