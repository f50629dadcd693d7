"""Test vectors: small cases with every random choice spelled out, and the reference's results."""

from mbrl_ref.oracle.vectors.files import export as export
