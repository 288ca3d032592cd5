"""Reading back an offline W&B run."""

import json
import struct
from types import SimpleNamespace

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7


def records(path):
    """A .wandb file is a LevelDB log: blocks of fragments with a checksum, length and kind."""
    data, position, pending = path.read_bytes(), HEADER, b""
    while position + HEADER <= len(data):
        if (left := BLOCK - position % BLOCK) < HEADER:
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        position += HEADER + length
        pending += data[position - length : position]
        if kind in (1, 4):  # A whole record, or its last fragment.
            yield Record.FromString(pending)
            pending = b""


def read_back(folder):
    [path] = folder.glob("wandb/offline-run-*/*.wandb")
    found = SimpleNamespace(rows=[], files=path.parent / "files", axes={})
    for record in records(path):
        match record.WhichOneof("record_type"):
            case "history":
                found.rows.append({})
                for item in record.history.item:
                    name, *below = item.nested_key or [item.key]
                    value = json.loads(item.value_json)
                    if below:
                        found.rows[-1].setdefault(name, {})[below[0]] = value
                    else:
                        found.rows[-1][name] = value
            case "metric":
                found.axes[record.metric.glob_name] = record.metric.step_metric
            case "run" | "exit" as kind:
                setattr(found, kind, getattr(record, kind))
    found.names = {name for row in found.rows for name in row if not name.startswith("_")}
    found.series = lambda name: [row[name] for row in found.rows if name in row]
    return found
