"""Replay, weights and log records through one Reverb server. Importing this loads TensorFlow.

Everything travels as plain arrays. A call blocks for as long as the server is away, so the
launcher, which sees any node die, is what bounds these waits.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import reverb
import safetensors.numpy
import tensorflow as tf

from .blocks import Blocks
from .loopback import confine_to_loopback
from .tables import Snapshot, Table

_RECORDS = "records"
_MAX_RECORDS = 10_000
_INFO_TIMEOUT_S = 60
_ITEMS_IN_FLIGHT = 32


def serve(
    tables: Iterable[Table], weight_names: Iterable[str], port: int | None = None
) -> reverb.Server:
    """Starts a server on `port` or a free one, which only this host can reach."""
    records = reverb.Table.queue(_RECORDS, _MAX_RECORDS)
    server = reverb.Server(
        [*map(_block_table, tables), *map(_newest_table, weight_names), records], port
    )
    # Reverb has no authentication and no bind option.
    confine_to_loopback(server.port)
    return server


class ReverbReplay:
    def __init__(self, address: str) -> None:
        self._client = reverb.Client(address)
        self._samplers: dict[tuple[str, int], Iterator[Any]] = {}

    def add(self, table: str, blocks: Blocks) -> None:
        with self._client.trajectory_writer(num_keep_alive_refs=1) as writer:
            for index in range(len(blocks["valid"])):
                writer.flush(block_until_num_items=_ITEMS_IN_FLIGHT)
                writer.append({key: array[index] for key, array in blocks.items()})
                history: Any = writer.history
                writer.create_item(table, 1.0, {key: history[key][-1] for key in blocks})

    def sample(self, table: str, count: int) -> Blocks:
        if (table, count) not in self._samplers:
            # The limiter counts blocks in flight as sampled, so at most one draw is fetched ahead.
            dataset = reverb.TrajectoryDataset.from_table_signature(
                self._client.server_address, table, count, num_workers_per_iterator=1
            )
            batches = dataset.batch(count, drop_remainder=True)
            self._samplers[table, count] = batches.as_numpy_iterator()
        return next(self._samplers[table, count]).data

    def inserted(self, table: str) -> int:
        return _inserted(self._client, table)


class ReverbWeights:
    def __init__(self, address: str) -> None:
        self._client = reverb.Client(address)

    def publish(self, name: str, snapshot: Snapshot) -> None:
        content = safetensors.numpy.save(
            {k: np.ascontiguousarray(v) for k, v in snapshot.arrays.items()}
        )
        item = [np.int64(snapshot.version), np.frombuffer(content, np.uint8)]
        self._client.insert(item, {_weights_table(name): 1.0})

    def latest(self, name: str) -> Snapshot:
        version, content = _take(self._client, _weights_table(name))
        return Snapshot(int(version), safetensors.numpy.load(content.tobytes()))

    def published(self, name: str) -> int:
        return _inserted(self._client, _weights_table(name))


class ReverbRecords:
    """A queue of JSON values, from any node to the launcher."""

    def __init__(self, address: str) -> None:
        self._client = reverb.Client(address)

    def put(self, value: Any) -> None:
        self._client.insert([np.frombuffer(json.dumps(value).encode(), np.uint8)], {_RECORDS: 1.0})

    def get(self) -> Any:
        return json.loads(_take(self._client, _RECORDS)[0].tobytes())


def _block_table(table: Table) -> reverb.Table:
    if table.samples_per_insert is None:
        limiter = reverb.rate_limiters.MinSize(table.min_size)
    else:
        limiter = reverb.rate_limiters.SampleToInsertRatio(
            table.samples_per_insert, table.min_size, float(table.slack)
        )
    signature: Any = {k: tf.TensorSpec(v.shape[1:], v.dtype) for k, v in table.example.items()}
    any_block, oldest = reverb.selectors.Uniform(), reverb.selectors.Fifo()
    return reverb.Table(table.name, any_block, oldest, table.capacity, limiter, signature=signature)


def _newest_table(name: str) -> reverb.Table:
    # A selector holds its table's keys. Sharing one between tables crashes the server.
    newest, oldest = reverb.selectors.Lifo(), reverb.selectors.Fifo()
    return reverb.Table(_weights_table(name), newest, oldest, 1, reverb.rate_limiters.MinSize(1))


def _weights_table(name: str) -> str:
    return f"weights/{name}"


def _inserted(client: reverb.Client, table: str) -> int:
    info = client.server_info(timeout=_INFO_TIMEOUT_S).get(table)
    return info.rate_limiter_info.insert_stats.completed if info else 0


def _take(client: reverb.Client, table: str) -> list[np.ndarray]:
    samples: Any = client.sample(table, num_samples=1)
    ((step,),) = samples
    return step.data
