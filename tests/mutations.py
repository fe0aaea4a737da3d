"""Seeded damage to files: to their bytes, and to their structure under a valid checksum."""

import io
import json
import re
import tomllib

import h5py
import numpy as np
import tomli_w

from neurochip.formats.archive import read_arrays, write_archive

NUMBERS = [0, -1, 1, 2, 0.5, 64, 255, 65536, 2**31 - 1, 2**31, 2**63, 10**12, 1e300, 1e-300]
NUMBERS += [-(2**31), float("inf"), float("nan")]
ODDITIES = ["", "x", "é\x00", True, [], [[1]], {}, {"x": 1}]
WORDS = [b"", b"nan", b"-1", b"1e999", b"9" * 30, b"1,5", b'"', b"\x00", b"\xff", b"\n", b";", b"#"]
WORDS += [b"[" * 2000, b"1 2", b"time_s", b"x", b"\xc2\xb2", b"1.2.3", b"\t", b"a." * 2000, b","]


def pick(rng, items):
    return items[rng.integers(len(items))]


def bytes_damaged(rng, data):
    data, at, how = bytearray(data), rng.integers(len(data)), rng.integers(5)
    if how == 0:
        del data[at:]
    elif how == 1:
        data[at:at] = rng.bytes(rng.integers(1, 9))
    elif how == 2:
        data[at : at + 4] = b"\xff\xff\xff\x7f"
    else:
        data[at] ^= 1 << rng.integers(8)
    return bytes(data)


def text_damaged(rng, data):
    parts = re.split(rb"([\s,;=]+)", data)
    for _ in range(rng.integers(1, 4)):
        parts[rng.integers(len(parts))] = pick(rng, pick(rng, [WORDS, parts]))
    return b"".join(parts)


def array_damaged(rng, array):
    array, how = np.array(array), rng.integers(9)
    if how == 0 or not array.size:
        return np.zeros(pick(rng, [(), (0,), (1,), (3, 2), (0, 4)]), pick(rng, "?ifUSc"))
    if array.dtype.kind not in "biuf" or how == 1:
        return array.ravel()[: rng.integers(array.size)]
    if how == 2:
        return pick(rng, [array[None], array.T, np.stack([array, array]), np.tile(array, 2)])
    if how == 3:
        return array.astype(pick(rng, ["?", "i1", "u8", ">i4", "f2", "f8", "c8", "U3"]))
    number = np.array(pick(rng, NUMBERS))
    if how == 4:
        array = array.astype(number.dtype)
    array.flat[slice(None) if how == 5 else rng.integers(array.size)] = number.astype(array.dtype)
    return array


def _places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from _places(value)


def tree_damaged(rng, tree):
    """One member of nested tables and lists is dropped, or replaced. It works in place."""
    places = list(_places(tree))
    (parent, key), how = pick(rng, places), rng.integers(10)
    if how == 0:
        del parent[key]
    elif how == 1:
        parent[key] = json.loads(json.dumps(pick(rng, ODDITIES)))
    elif isinstance(parent[key], np.ndarray | np.generic):
        parent[key] = array_damaged(rng, parent[key])
    elif isinstance(parent[key], int | float):
        near = [parent[key] + 1, parent[key] - 1, parent[key] * 2]
        parent[key] = pick(rng, pick(rng, [NUMBERS, near]))
    else:
        alike = [own[at] for own, at in places if type(own[at]) is type(parent[key])]
        parent[key] = _copied(pick(rng, alike))
    return tree


def _copied(value):
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value


def damage_text(rng, data, path):
    path.write_bytes(text_damaged(rng, data))


def damage_toml(rng, data, path):
    if rng.random() < 0.25:
        return damage_text(rng, data, path)
    table = tomllib.loads(data.decode())
    table.pop("checksum", None)
    path.write_text(tomli_w.dumps(tree_damaged(rng, table)), encoding="utf-8")


def damage_npy(rng, data, path):
    if rng.random() < 0.3:
        path.write_bytes(text_damaged(rng, data[:128]) + data[128:])
    else:
        np.save(path, array_damaged(rng, np.load(io.BytesIO(data))))


def damage_npz(rng, data, path):
    np.savez(path, **tree_damaged(rng, read_arrays(io.BytesIO(data))))


def damage_archive(rng, data, path):
    arrays = read_arrays(io.BytesIO(data))
    manifest = json.loads(arrays.pop("manifest").item())
    # The target's description is long, and mostly prose.
    parts = [x for name, x in manifest.items() if isinstance(x, dict | list) and x]
    tree_damaged(rng, pick(rng, [arrays, arrays, manifest, *parts]))
    arrays = {
        name: np.asarray(x, str if isinstance(x, dict) else None) for name, x in arrays.items()
    }
    write_archive(path, "", 1, manifest, arrays, compress=False)


def damage_state(rng, data, path):
    """A checkpoint holds its records as bytes, of which a few are changed."""
    if rng.random() < 0.3:
        return damage_archive(rng, data, path)
    arrays = read_arrays(io.BytesIO(data))
    manifest = json.loads(arrays.pop("manifest").item())
    for _ in range(rng.integers(1, 4)):
        array = pick(rng, [x for x in arrays.values() if x.size])
        at = rng.integers(array.size)
        array[at : at + pick(rng, [1, 1, 4, 64])] = pick(rng, [0, 1, 127, 128, 255])
    write_archive(path, "", 1, manifest, arrays, compress=False)


def damage_headers(rng, data, path):
    """A binary file's sizes and counts are near its ends."""
    data = bytearray(data)
    at, width = pick(rng, [1, -1]) * rng.integers(4, 120) % len(data), pick(rng, [1, 2, 4])
    number = pick(rng, [0, 1, 3, 24, 64, 255, 7919, 2**31 - 1, 2**32 - 5])
    data[at : at + width] = number.to_bytes(4, "little")[:width]
    path.write_bytes(data)


def _tables(group):
    return {k: _tables(x) if isinstance(x, h5py.Group) else x[()] for k, x in group.items()}


def write_hdf5(group, tree):
    for key, value in tree.items():
        if isinstance(value, dict):
            write_hdf5(group.create_group(key), value)
        elif isinstance(value, str):
            group[key] = value.replace("\x00", "")
        else:
            text = isinstance(value, np.ndarray) and value.dtype.kind == "U"
            group[key] = value.astype("S") if text else value


def damage_hdf5(rng, data, path):
    with h5py.File(io.BytesIO(data)) as file:
        tree = tree_damaged(rng, _tables(file))
    with h5py.File(path, "w") as file:
        write_hdf5(file, tree)
