"""Each cause defines a `CAUSE`, which `registry` lists. The other modules are parts of one."""
