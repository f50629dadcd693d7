"""Recognizes exceptions that this installation causes, and that are no fault of the user's algorithm."""

import re
import sys
import traceback
from types import ModuleType

import numpy as np

from mbrl_ref.oracle.instrumentation.source_locations import describe_exception, is_library_file

REMOVED_NUMPY_NAMES = frozenset(
    {
        *vars(np).get("__former_attrs__", ()),
        *vars(np).get("__expired_attributes__", ()),
        *"in1d trapz row_stack product cumproduct alltrue sometrue asscalar alen msort math warnings".split(),  # noqa: SIM905
        *"itemset newbyteorder ptp tostring unicode long".split(),  # noqa: SIM905
    }
)
PYTHON_2_NAMES = frozenset(
    [
        "xrange",
        "raw_input",
        "unicode",
        "long",
        "basestring",
        "cmp",
        "reduce",
        "has_key",
        "iteritems",
        "iterkeys",
        "itervalues",
    ]
)
FORMERLY_VALID_CALLS = re.compile(
    "Population must be a sequence"  # random.sample of a set or of a dict's keys, before Python 3.11.
    "|'dict_(keys|values|items)' object is not subscriptable"  # Python 2.
    "|only 0-dimensional arrays can be converted"  # An array of one item as a scalar, in earlier versions of NumPy.
)
"""The exceptions of these calls have no type or attribute that distinguishes them."""


def describe_installation_error(error: BaseException) -> str | None:
    """Return the cause if `error` comes from a missing package, or from a feature of an earlier Python or NumPy."""
    if isinstance(error, ImportError):
        cause = "The code imports something that is not installed here."
    elif _is_removed_feature(error):
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        cause = (
            f"The code uses a feature that {python}, NumPy {np.__version__} or another library no longer has."
        )
    else:
        return None
    return f"{describe_exception(error)}\n{cause}"


def _is_removed_feature(error: BaseException) -> bool:
    if isinstance(error, AttributeError):
        frame = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
        if frame.f_globals is vars(np):  # Its `__getattr__` explains a removal in an error without `name`.
            return not REMOVED_NUMPY_NAMES.isdisjoint([frame.f_locals.get("attr")])
        if error.obj is np or isinstance(error.obj, np.ndarray):
            return error.name in REMOVED_NUMPY_NAMES
        if isinstance(error.obj, ModuleType):
            return is_library_file(getattr(error.obj, "__file__", None) or "<frozen>")
    if isinstance(error, AttributeError | NameError):
        return error.name in PYTHON_2_NAMES
    return isinstance(error, TypeError) and FORMERLY_VALID_CALLS.search(str(error)) is not None
