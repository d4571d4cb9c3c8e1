"""A tree of plain values and arrays, in one npz file whose loading runs no code."""

import json
import math
import zipfile
from os import PathLike
from typing import Any

import numpy as np

from bttadg_sk._utils.files import open_atomic

FORMAT = "bttadg_sk"
MAX_BYTES = 2**30

#: Nested dictionaries and lists of plain values and arrays.
type Tree = dict[str, Any]


def write_tree(tree: Tree, path: str | PathLike[str]) -> None:
    """Write ``tree``; an older file at ``path`` stays until the new one is complete."""
    arrays: dict[str, Any] = {}

    def encode_array(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{value!r} can't be saved without code; use pickle.")
        if value.dtype == object:
            return {"__objects__": value.tolist()}
        arrays[key := f"array_{len(arrays)}"] = value
        return {"__array__": key}

    manifest = json.dumps(tree, default=encode_array).encode()
    arrays["manifest"] = np.frombuffer(manifest, np.uint8)
    with open_atomic(path) as file:
        np.savez(file, **arrays)
        _check_size(file.tell())


def read_tree(path: str | PathLike[str]) -> Any:
    """Read a tree, checking every declared size before anything is allocated."""
    with zipfile.ZipFile(path) as archive:
        archive.getinfo("manifest.npy")  # Any other zip file fails here.
        _check_size(sum(member.file_size for member in archive.infolist()))
        arrays = {
            member.filename.removesuffix(".npy"): _read_array(archive, member)
            for member in archive.infolist()
        }

    def decode_array(node: dict[str, Any]) -> Any:
        if "__objects__" in node:
            return np.array(node["__objects__"], dtype=object)
        return arrays[node["__array__"]] if "__array__" in node else node

    return json.loads(arrays["manifest"].tobytes(), object_hook=decode_array)


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"the contents take {n_bytes} bytes; the limit is {MAX_BYTES}")


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename} declares a size that it does not have")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
