"""The number of threads that the kernels use."""

from acl_kernels.threads import set_threads, using_threads

__all__ = ["set_threads", "using_threads"]
