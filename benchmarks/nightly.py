"""Shards against files, and `predict --update` against a whole run, in an S3 server 30 ms away.

    python -m benchmarks.nightly shards SMALL_IMAGES [--count 100000]
    python -m benchmarks.nightly update PHOTOGRAPHS MODEL [--count 10000]

Each set is of class folders, and is repeated up to the count. It needs `minio` on the PATH.
"""

import argparse
import asyncio
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

from benchmarks.measuring import LLC_DASK, measure, print_cpu, print_table, run_job
from tests.minio_server import MinioServer
from tests.shards import examples_in, write_parquet, write_tar

_DELAY_SECONDS, _SHARDS, _NEW = 0.03, 20, 100
_VERBS = (b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")


class Proxy:
    """Delays and counts the requests to a server on loopback."""

    def __init__(self, address: str) -> None:
        self.requests, self._server, loop = 0, address.split(":"), asyncio.new_event_loop()
        self._listener = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1"))
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, asked: asyncio.StreamReader, answer: asyncio.StreamWriter) -> None:
        answered, ask = await asyncio.open_connection(*self._server)
        await asyncio.gather(self._pass(asked, ask), self._pass(answered, answer))

    async def _pass(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while data := await source.read(2**20):
                if data.startswith(_VERBS):
                    self.requests += 1
                    await asyncio.sleep(_DELAY_SECONDS)
                sink.write(data)
                await sink.drain()
        sink.close()


def upload(server: MinioServer, examples: list, first: int = 0) -> None:
    def put(number: int, example: tuple) -> None:
        name, data, label = example
        server.client.put_object(Bucket="set", Key=f"files/{label}/{number}-{name}", Body=data)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(put, range(first, first + len(examples)), examples))


def shards(server: MinioServer, proxy: Proxy, examples: list, folder: Path) -> None:
    classes, rows = sorted({label for *_, label in examples}), []
    for number in range(_SHARDS):
        write_parquet(folder / f"parquet/{number}.parquet", examples[number::_SHARDS], classes)
        write_tar(folder / f"tars/{number}.tar", examples[number::_SHARDS])
    for name in ("parquet", "tars"):
        server.upload(folder / name, f"s3://set/{name}")
    upload(server, examples)
    for name in ("files", "parquet", "tars"):
        proxy.requests = 0
        with tempfile.TemporaryDirectory(dir=folder) as out:
            options = "--preset=llc", "--set=codebook.words=64", "--ignore-copies"
            usage, _ = run_job(f"s3://set/{name}", Path(out), *options)
        rows.append([name, proxy.requests, usage.seconds, usage.client_bytes // 10**6])
    print_table(["run on", "requests", "seconds", "client, MB"], rows)


def update(server: MinioServer, proxy: Proxy, examples: list, model: str) -> None:
    def predict(title: str, name: str, *flags: str) -> bytes:
        proxy.requests, arguments = 0, ["s3://set/files", "--out", f"s3://set/{name}", *flags]
        seconds = measure([*LLC_DASK, "predict", model, *arguments]).seconds
        rows.append([title, proxy.requests, seconds])
        return server.client.get_object(Bucket="set", Key=name)["Body"].read()

    rows: list = []
    upload(server, examples)
    predict("first", "nightly.parquet")
    upload(server, examples[:_NEW], first=len(examples))
    updated = predict(f"--update, {_NEW} new", "nightly.parquet", "--update")
    predict("--update, none new", "nightly.parquet", "--update")
    is_equal = updated == predict("fresh", "fresh.parquet")
    print_table(["predict", "requests", "seconds"], rows)
    print(f"The updated table {'equals' if is_equal else 'DIFFERS FROM'} the fresh one.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["shards", "update"])
    parser.add_argument("images", type=Path)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    count = options.count or (100_000 if options.what == "shards" else 10_000)
    examples = list(islice(cycle(examples_in(options.images)), count))
    print_cpu()
    with tempfile.TemporaryDirectory(dir=".") as folder:
        (server := MinioServer(Path(folder).resolve())).start()
        try:
            server.client.create_bucket(Bucket="set")
            proxy = Proxy(server.address)
            os.environ.update(
                server.environment, AWS_ENDPOINT_URL=proxy.url, AWS_EC2_METADATA_DISABLED="true"
            )
            if options.what == "shards":
                shards(server, proxy, examples, Path(folder))
            else:
                update(server, proxy, examples, options.model)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
