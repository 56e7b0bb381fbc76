import json
import os
import subprocess
import sys

import pytest

SCRIPT = """
import json, os
from threadpoolctl import threadpool_info
from sensebase.store.index.faiss import load_faiss
load_faiss()
kernels = {info["filepath"]: info.get("architecture") for info in threadpool_info()}
print(json.dumps([kernels, os.environ.get("OPENBLAS_CORETYPE")]))
"""


def loaded(**variables):
    """The kernels of NumPy's OpenBLAS and of FAISS's, and what the variable is afterwards."""
    environment = {k: v for k, v in os.environ.items() if k != "OPENBLAS_CORETYPE"} | variables
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)
    kernels, variable = json.loads(output)
    numpy, faiss = (
        next((name for path, name in kernels.items() if owner in path and name), None)
        for owner in ("numpy", "faiss")
    )
    if not faiss or numpy not in ("Haswell", "Zen", "SkylakeX", "Cooperlake", "SapphireRapids"):
        pytest.skip("this is not the wheels' OpenBLAS on a processor with AVX2")
    return faiss, variable


def test_faiss_multiplies_with_vector_instructions_and_leaves_no_variable():
    assert loaded() in [("Haswell", None), ("SkylakeX", None)]


def test_the_users_own_choice_stands():
    assert loaded(OPENBLAS_CORETYPE="Haswell") == ("Haswell", "Haswell")
