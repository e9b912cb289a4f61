"""Run a job across five hosts that share no folder, and compare it with a local run.

    llc-dask run IMAGES --out LOCAL --train-per-class 30
    sudo python benchmarks/hosts.py IMAGES LOCAL

The hosts are network namespaces on a bridge that leads nowhere else: MinIO, a scheduler, two
workers and the client. Needs root, `ip` and `minio`.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

HOSTS = ("minio", "scheduler", "worker1", "worker2", "client")
ADDRESS = {host: f"10.77.0.{number}" for number, host in enumerate(HOSTS, start=1)}
SCHEDULER = f"tcp://{ADDRESS['scheduler']}:8786"
ENVIRONMENT = {
    **dict.fromkeys(["MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"], "minioadmin"),
    **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "minioadmin"),
    **dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER"], "off"),
    "AWS_ENDPOINT_URL": f"http://{ADDRESS['minio']}:9000",
    "AWS_EC2_METADATA_DISABLED": "true",
    "PATH": os.environ["PATH"],
    "NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR", os.path.expanduser("~/.cache")),
}
UPLOAD = """
import sys, s3fs
from llc_dask.storage.location import Location, write_many
bucket, folder = Location.of("s3://work"), Location.of(sys.argv[1])
bucket.files()  # waits for the server
s3fs.S3FileSystem().mkdir("work")
write_many((bucket / "images" / path, (folder / path).read_bytes()) for path in folder.files())
"""
WAIT = (
    f"import distributed; distributed.Client('{SCHEDULER}', timeout=300).wait_for_workers(2, 300)"
)
DOWNLOAD = "import s3fs, sys; sys.stdout.buffer.write(s3fs.S3FileSystem().cat_file(sys.argv[1]))"


def predictions_across_hosts(images: Path, flags: Sequence[str]) -> bytes:
    """Upload `images`, run on them with `flags`, and return predictions.csv."""
    python, images = sys.executable, images.resolve()
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="llc-dask-hosts-")))
        namespaces = stack.enter_context(network())
        environment = ENVIRONMENT | {"HOME": str(work), "TMPDIR": str(work)}

        def on(host: str, *command: str) -> list[str]:
            """Each host has a folder of its own at `work`, and only the client sees the images."""
            (work / host).mkdir(exist_ok=True)
            hide = "" if host == "client" else 'mount -t tmpfs empty "$2" &&'
            script = f'{hide} mount --bind "$0" "$1" && cd "$1" && shift 2 && exec "$@"'
            folders = map(str, [work / host, work, images])
            return ["ip", "netns", "exec", namespaces[host], "sh", "-c", script, *folders, *command]

        def serve(host: str, *command: str) -> None:
            server = subprocess.Popen(on(host, *command), env=environment, stdout=sys.stderr)
            stack.callback(server.wait)
            stack.callback(server.kill)

        def on_client(*arguments: str) -> bytes:
            return subprocess.check_output(on("client", python, *arguments), env=environment)

        def dask(host: str, *command: str) -> None:
            where = ["--host", ADDRESS[host], "--dashboard-address", "127.0.0.1:0"]
            serve(host, python, "-m", "dask", *command, *where, "--no-dashboard")

        environment["DASK_LOGGING__DISTRIBUTED"] = "error"
        serve("minio", "minio", "server", "data", "--quiet", f"--address={ADDRESS['minio']}:9000")
        dask("scheduler", "scheduler")
        for host in ("worker1", "worker2"):
            dask(host, "worker", SCHEDULER, "--no-nanny", "--nthreads=1", "--memory-limit=0")
        on_client("-c", UPLOAD, str(images))
        on_client("-c", WAIT)

        started = time.perf_counter()
        job = ["run", "s3://work/images", "--out", "s3://work/out", "--scheduler", SCHEDULER]
        print(on_client("-m", "llc_dask", *job, *flags).decode())
        print(f"The job took {time.perf_counter() - started:.0f} s.")
        return on_client("-c", DOWNLOAD, "work/out/predictions.csv")


@contextmanager
def network() -> Iterator[dict[str, str]]:
    """Each host's namespace. The bridge has one too, so this machine's network is untouched."""
    names = {host: f"llc-dask-{os.getpid()}-{host}" for host in ("switch", *HOSTS)}
    with ExitStack() as stack:
        for name in names.values():
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        switch = f"-netns {names['switch']}"
        ip(f"{switch} link add hub up type bridge")
        for host in HOSTS:
            ip(f"{switch} link add {host} type veth peer name eth0 netns {names[host]}")
            ip(f"{switch} link set {host} master hub up")
            ip(f"-netns {names[host]} address add {ADDRESS[host]}/24 dev eth0")
            for device in ("eth0", "lo"):
                ip(f"-netns {names[host]} link set {device} up")
        yield names


def ip(command: str) -> None:
    subprocess.check_call(["ip", *command.split()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", type=Path, help="a folder of class folders")
    parser.add_argument("local", type=Path, help="the --out of a local run on the same images")
    arguments, flags = parser.parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the hosts are removed
    local = (arguments.local / "predictions.csv").read_bytes().splitlines()
    found = predictions_across_hosts(arguments.images, ["--train-per-class", "30", *flags])
    if (rows := found.splitlines()) != local:
        sys.exit(f"predictions.csv differs: {len(set(rows) - set(local)):,} rows are new.")
    print(f"predictions.csv is identical: {len(rows) - 1:,} rows.")


if __name__ == "__main__":
    main()
