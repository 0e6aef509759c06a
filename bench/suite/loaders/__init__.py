"""A module per loader, each run in an environment of its own. loaders.toml describes them.

`load(job)` returns something that gives a pass of batches each time it is iterated. A module whose
batches NumPy cannot read as they are also has `for_check(batch)`, which is never timed.
"""
