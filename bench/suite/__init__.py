"""The benchmark that `./run bench` runs. Its command line is in __main__.py."""
