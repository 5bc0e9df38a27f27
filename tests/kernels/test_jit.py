import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.errors import TypingError

from kinrl.kernels import jit

HELPER = "from kinrl.kernels.jit import helper\n@helper\ndef offset(x):\n    return x + {}\n"
KERNEL = (
    "from kinrl.kernels.jit import kernel\nfrom kinrl.kernels.inner import offset\n"
    "@kernel\ndef doubled(x):\n    return 2 * offset(x)\n"
)
CALL = (
    "from kinrl.kernels.jit import is_first_run\nfrom kinrl.kernels.outer import doubled\n"
    "print(is_first_run(), doubled(1), len(doubled.stats.cache_hits))"
)


def test_cached_code_is_used_until_a_helper_changes_or_its_file_is_cut_short(tmp_path):
    package = tmp_path / "kinrl" / "kernels"
    package.mkdir(parents=True)
    shutil.copy(Path(jit.__file__), package)
    for path, text in {package.parent / "__init__.py": "", package / "outer.py": KERNEL}.items():
        path.write_text(text)

    def result_and_hits(offset):
        (package / "inner.py").write_text(HELPER.format(offset))
        env = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", "-c", CALL], env=env, text=True).strip()

    assert [result_and_hits(offset) for offset in (1, 1, 5)] == ["True 4 0", "False 4 1", "True 12 0"]

    for suffix, kept in (("nbi", 0), ("nbc", 100)):
        for path in (tmp_path / "cache").rglob(f"*.{suffix}"):
            path.write_bytes(path.read_bytes()[:kept])
        assert result_and_hits(5).split()[1:] == ["12", "0"]


def test_a_failed_compilation_leaves_the_garbage_collector_on():
    with pytest.raises(TypingError):
        jit.kernel(lambda values: values.no_such_attribute)(np.zeros(1))
    assert gc.isenabled()
