"""What the tests of manifests share."""

import itertools
import json

from support import plain

import infeed


class CountingStore(infeed.FileSystem):
    """Files in memory, by name. `asked` lists the names that were looked up."""

    def __init__(self, files):
        self.files = files
        self.asked = []

    def stat(self, url):
        name = url.rpartition("/")[2]
        self.asked.append(name)
        return infeed.FileInfo(url, len(self.files[name])) if name in self.files else None

    def read(self, file, offset, size):
        return self.files[file.name.rpartition("/")[2]][offset : offset + size]


def write_jsonl(path, rows):
    infeed.write_file(path, "".join(json.dumps(row) + "\n" for row in rows).encode())
    return path


def op_types(ds):
    return [op.op_type for op in ds.graph()]


def check_resumes(ds, every=1):
    """Restores a state from every so many elements. Returns the pass."""
    loader = infeed.Loader(ds)
    whole, states = [], []
    for element in loader:
        whole.append(plain(element))
        states.append(json.dumps(loader.state_dict()))
    for done in range(1, len(whole), every):
        resumed = infeed.Loader(ds, threads=1 + done % 2)
        resumed.load_state_dict(json.loads(states[done - 1]))
        assert plain(list(itertools.islice(resumed, len(whole)))) == whole[done:]
    return whole
