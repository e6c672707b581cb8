"""Fill SQLite's spatial index in one go, as GDAL does. Row by row, it takes five times as long."""

import math
import sqlite3
import struct

import numpy as np

from msseg.arrays import Array
from msseg.files.vectors.inserting import insert_rows

NODE_START = struct.Struct(">HH")  # the tree's depth, in the root alone; the number of entries
ENTRY = np.dtype([("id", ">i8"), ("box", ">f4", 4)])
ROOT = 1
ONE_STEP = 2.0**-23  # by which SQLite moves a side that single precision would move inwards
OUTWARDS = np.array([-1, 1, -1, 1])


def widened(boxes: Array) -> Array:
    """In single precision. A box is its least x, greatest x, least y and greatest y."""
    single = boxes.astype(np.float32)
    moved = (boxes + OUTWARDS * np.abs(boxes) * ONE_STEP).astype(np.float32)
    return np.where((single - boxes) * OUTWARDS < 0, moved, single)


def fill_index(database: sqlite3.Connection, name: str, boxes: Array) -> None:
    """The index must be empty. `boxes` are `widened`, and belong to the rows from 1 on."""
    try:
        (root,) = database.execute(f"SELECT data FROM {name}_node").fetchone()
        database.execute(f"DELETE FROM {name}_node")
    except sqlite3.OperationalError:  # Some builds of SQLite keep the index's tables read-only.
        rows = ((number, *box.tolist()) for number, box in enumerate(boxes, 1))
        database.executemany(f"INSERT INTO {name} VALUES (?, ?, ?, ?, ?)", rows)
    else:
        _add_nodes(database, name, boxes, node_bytes=len(root))


def _add_nodes(database: sqlite3.Connection, name: str, boxes: Array, node_bytes: int) -> None:
    """Level by level, from the leaves to the root."""
    capacity = (node_bytes - NODE_START.size) // ENTRY.itemsize
    first_id = 1
    first_node = ROOT + 1
    depth = 0
    while True:
        is_root = len(boxes) <= capacity
        first_node = ROOT if is_root else first_node
        order = _packing_order(boxes, capacity)
        entries = np.empty(len(boxes), ENTRY)
        entries["id"] = first_id + order
        entries["box"] = boxes = boxes[order]
        starts = np.arange(0, len(boxes), capacity)
        for node, start in enumerate(starts.tolist(), first_node):
            own = entries[start : start + capacity]
            data = NODE_START.pack(depth if is_root else 0, len(own)) + own.tobytes()
            row = node, data.ljust(node_bytes, b"\0")
            database.execute(f"INSERT INTO {name}_node VALUES (?, ?)", row)
        parents = first_node + np.argsort(order) // capacity
        table = f"{name}_parent" if depth else f"{name}_rowid"
        insert_rows(database, table, [range(first_id, first_id + len(parents)), parents.tolist()])
        if is_root:
            return
        least = np.minimum.reduceat(boxes, starts)
        boxes = np.where(OUTWARDS < 0, least, np.maximum.reduceat(boxes, starts))
        first_id = first_node
        first_node += len(starts)
        depth += 1


def _packing_order(boxes: Array, capacity: int) -> Array:
    """Upright slices of whole nodes, each from bottom to top, which makes the nodes compact."""
    slice_length = capacity * math.ceil(math.sqrt(len(boxes) / capacity))
    ranks = np.argsort(np.argsort(boxes[:, 0] + boxes[:, 1], kind="stable"))
    return np.lexsort((boxes[:, 2] + boxes[:, 3], ranks // slice_length))
